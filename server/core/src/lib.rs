//! What every part of the host shares: errors and their codes, model names, resource keys, text,
//! redaction and token counts. It does no I/O, and knows no domain.

mod error;
mod input;
mod models;
mod resource_key;
pub mod secrets;
pub mod text;
mod time;
mod tokens;

pub use self::error::{Code, Error, iso_time};
pub use self::input::describe_input_error;
pub use self::models::{Models, model_name};
pub use self::resource_key::Key;
pub use self::time::wall_clock;
pub use self::tokens::count_tokens;

/// Returns that variant of the calling crate's `Error`, with a formatted message, unless the
/// condition holds.
#[macro_export]
#[expect(clippy::crate_in_macro_def, reason = "each domain has an error type of its own")]
macro_rules! require {
    ($condition:expr, $kind:ident, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(crate::Error::$kind(format!($($message)*)));
        }
    };
}
