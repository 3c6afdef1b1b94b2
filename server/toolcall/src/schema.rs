//! Derives a tool from a Rust type, with a schema plain enough for every model and client.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::Tool;

impl Tool {
    /// Builds a tool whose arguments are the fields of `T`, and whose description is its doc
    /// comment.
    pub fn of<T: JsonSchema>(name: &str) -> Self {
        // Some clients cannot follow `$ref`, and some refuse formats such as `uint32`.
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
            .with_transform(RecursiveTransform(simplify));
        let mut schema = settings.into_generator().into_root_schema_for::<T>();
        let description =
            schema.remove("description").and_then(|it| it.as_str().map(str::to_owned));
        schema.remove("title");
        schema.ensure_object().entry("properties").or_insert(json!({}));
        Self::function(name.into(), description.unwrap_or_default(), Some(schema.to_value()))
    }
}

fn simplify(schema: &mut Schema) {
    schema.remove("format");
    if schema.as_bool() == Some(true) {
        schema.ensure_object();
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
