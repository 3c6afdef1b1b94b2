//! The review operations, each of which implements `Request`.

pub mod convergence;
pub mod conversations;
pub mod exchanges;
pub mod models;
pub mod workflows;

word! {
    pub enum WaitMode {
        #[default]
        Progress,
        TokenSaver,
    }
}
