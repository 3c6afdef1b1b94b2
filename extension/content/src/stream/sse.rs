//! Parses server-sent events that arrive in arbitrary pieces.

#[derive(Default)]
pub struct Parser {
    line: String,
    data: Vec<String>,
}

impl Parser {
    /// Adds text, and returns the data of each event that it completes.
    pub fn feed(&mut self, text: &str) -> Vec<String> {
        let mut events = Vec::new();
        for piece in text.split_inclusive('\n') {
            self.line += piece;
            if !piece.ends_with('\n') {
                break;
            }
            let line = self.line.trim_end_matches(['\n', '\r']);
            if let Some(data) = line.strip_prefix("data:") {
                self.data.push(data.strip_prefix(' ').unwrap_or(data).to_owned());
            } else if line.is_empty() && !self.data.is_empty() {
                events.push(std::mem::take(&mut self.data).join("\n"));
            }
            self.line.clear();
        }
        events
    }
}
