//! The operations.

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
