//! Each of the reviewer's requests as an operation.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use solweb_board::Effect;
use solweb_core::Error;
use solweb_review::Request;

use super::{Coded, Host, Operation};

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Reviewing<R>(pub R);

impl<R: Request> Operation for Reviewing<R> {
    const NAME: &str = R::NAME;
    const EFFECT: Effect = match (R::IS_READ_ONLY, R::MAY_DESTROY) {
        (true, _) => Effect::Reads,
        (_, false) => Effect::Changes,
        (_, true) => Effect::Destroys,
    };
    type Output = R::Output;

    async fn run(self, host: &Host) -> Result<R::Output, Error> {
        self.0.run(&host.review).await.map_err(Coded::coded)
    }
}

impl<R: JsonSchema> JsonSchema for Reviewing<R> {
    fn schema_name() -> Cow<'static, str> {
        R::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        R::json_schema(generator)
    }
}
