//! Checks a call's arguments against its tool's schema.

use serde_json::{Value, json};

use crate::{Tool, Violation};

const PROBLEMS_NAMED: usize = 5;
/// The optional arguments of known agents' tools that fail on `""`, though their schemas allow it.
const REFUSE_EMPTY: [(&str, &[&str]); 10] = [
    ("Agent", &["name", "resume", "subagent_type"]),
    ("Glob", &["path"]),
    ("Grep", &["glob", "path", "type"]),
    ("NotebookEdit", &["cell_id"]),
    ("Read", &["pages"]),
    ("bash", &["workdir"]),
    ("exec_command", &["justification", "shell", "workdir"]),
    ("glob", &["path"]),
    ("grep", &["include", "path"]),
    ("task", &["command", "task_id"]),
];

/// Extracts and validates a call's arguments. `call` is the whole entry from the JSON block.
pub fn checked(tool: &Tool, call: &Value) -> Result<Value, Violation> {
    let arguments = match (call.get("arguments"), call.get("input")) {
        (Some(text @ Value::String(_)), _) | (None, Some(text)) if tool.freeform => {
            Some(json!({"input": text}))
        }
        // The API that the model was trained on passes arguments as a JSON string.
        (Some(Value::String(json)), _) => serde_json::from_str(json).ok(),
        (None, None) if call.as_object().is_some_and(|it| it.len() == 1) => Some(json!({})),
        (other, _) => other.cloned(),
    };
    let Some(mut arguments) = arguments.filter(Value::is_object) else {
        return Err(Violation::MissingArguments(tool.name.clone()));
    };
    let refused =
        REFUSE_EMPTY.iter().find(|(name, _)| *name == tool.name).map_or(&[][..], |it| it.1);
    drop_blank_optionals(&tool.schema, refused, &mut arguments);
    match problems(&tool.schema, &arguments, "the object") {
        None => Ok(arguments),
        Some(problems) => Err(Violation::InvalidArguments { tool: tool.name.clone(), problems }),
    }
}

pub fn problems(schema: &Value, value: &Value, name: &str) -> Option<String> {
    // An invalid schema is the client's fault, and no correction could fix it.
    let validator = jsonschema::validator_for(schema).ok()?;
    let problems: Vec<_> = validator
        .iter_errors(value)
        .take(PROBLEMS_NAMED)
        .map(|error| match error.instance_path().as_str() {
            "" => error.masked_with(name).to_string(),
            path => error.masked_with(path).to_string(),
        })
        .collect();
    (!problems.is_empty()).then(|| problems.join("; "))
}

/// Removes optional arguments that are `""` or null where the tool would refuse that. GPT models
/// write those instead of omitting an argument, but elsewhere they may mean something.
fn drop_blank_optionals(schema: &Value, refused: &[&str], value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let Some(property) = schema["properties"].get(name) else { return true };
            drop_blank_optionals(property, &[], value);
            let is_blank = match value {
                Value::String(text) => {
                    text.is_empty() && (refused.contains(&&**name) || refuses_empty(property))
                }
                Value::Null => property["type"].as_str().is_some_and(|kind| kind != "null"),
                _ => false,
            };
            !is_blank || lists(&schema["required"], name)
        }),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| drop_blank_optionals(&schema["items"], &[], item));
        }
        _ => {}
    }
}

fn refuses_empty(schema: &Value) -> bool {
    let is_invalid = |validator: jsonschema::Validator| !validator.is_valid(&json!(""));
    schema.get("format").is_some() || jsonschema::validator_for(schema).is_ok_and(is_invalid)
}

fn lists(list: &Value, text: &str) -> bool {
    list.as_array().is_some_and(|items| items.iter().any(|item| item == text))
}
