//! Checks a call's arguments against its tool's schema.

use serde_json::Value;

use crate::{Tool, Violation};

const PROBLEMS_NAMED: usize = 5;

pub fn checked(tool: &Tool, arguments: Option<&Value>) -> Result<Value, Violation> {
    let arguments = match arguments {
        // The API that the model was trained on gives arguments as a string of JSON.
        Some(Value::String(json)) => serde_json::from_str(json).ok(),
        other => other.cloned(),
    };
    let Some(mut arguments) = arguments.filter(Value::is_object) else {
        return Err(Violation::MissingArguments(tool.name.clone()));
    };
    drop_blank_optionals(&tool.schema, &mut arguments);
    // A schema that is itself wrong is the client's fault, and no correction could mend it.
    let Ok(validator) = jsonschema::validator_for(&tool.schema) else { return Ok(arguments) };
    let problems: Vec<_> = validator
        .iter_errors(&arguments)
        .take(PROBLEMS_NAMED)
        .map(|error| match error.instance_path().as_str() {
            "" => error.masked_with("the object").to_string(),
            path => error.masked_with(path).to_string(),
        })
        .collect();
    if problems.is_empty() {
        return Ok(arguments);
    }
    Err(Violation::InvalidArguments { tool: tool.name.clone(), problems: problems.join("; ") })
}

/// GPT models fill in optional arguments with `""` or null instead of leaving them out.
fn drop_blank_optionals(schema: &Value, value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let Some(property) = schema["properties"].get(name) else { return true };
            drop_blank_optionals(property, value);
            let is_blank = match value {
                Value::String(text) => text.is_empty() && !lists(&property["enum"], ""),
                Value::Null => property["type"].as_str().is_some_and(|kind| kind != "null"),
                _ => false,
            };
            !is_blank || lists(&schema["required"], name)
        }),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| drop_blank_optionals(&schema["items"], item));
        }
        _ => {}
    }
}

fn lists(list: &Value, text: &str) -> bool {
    list.as_array().is_some_and(|items| items.iter().any(|item| item == text))
}
