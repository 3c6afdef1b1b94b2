//! The operating system as solweb uses it: the data folder, the host's lock, and child processes.
//! It knows no domain.

pub mod home;
pub mod instance;
pub mod processes;
