//! Treats blank optional fields as omitted, because models fill them in instead of leaving them
//! out.

use serde_json::Value;

use crate::Tool;

/// Zero is never a meaningful value for these fields, so it counts as blank.
const POSITIVE_FIELDS: [&str; 10] = [
    "depth",
    "lease_seconds",
    "length",
    "limit",
    "max_attempts",
    "max_bytes",
    "max_cycles",
    "max_messages",
    "max_workers",
    "timeout_seconds",
];
/// A tool with this field is a partial update: it changes only the fields that it is given, and
/// empties a field through this one.
const CLEAR_FIELD: &str = "clear";

impl Tool {
    /// Removes the optional arguments that are blank. Free-form data is left as it is.
    pub fn drop_blanks(&self, arguments: &mut Value) {
        drop_blanks(&self.schema, arguments);
    }
}

fn drop_blanks(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| drop_blanks(&schema["items"], it)),
        Value::Object(fields) => {
            let is_update = schema["properties"].get(CLEAR_FIELD).is_some();
            let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
            fields.retain(|name, value| {
                let Some(field) = schema["properties"].get(name) else { return true };
                drop_blanks(field, value);
                let is_typed =
                    ["type", "anyOf", "oneOf", "enum"].iter().any(|it| field.get(it).is_some());
                let is_absent = match &*value {
                    Value::Bool(flag) => is_update && !flag,
                    Value::Number(number) => {
                        number.as_f64() == Some(0.0)
                            && (is_update || POSITIVE_FIELDS.contains(&&**name))
                    }
                    value => is_blank(value) && (is_typed || is_update),
                };
                !is_absent || required.iter().any(|it| it == name)
            });
        }
        _ => {}
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}
