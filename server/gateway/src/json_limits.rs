//! A limit on how many values a JSON text has. Parsed, small values take up to 70 times their bytes.

use crate::{Code, Error};

/// About what a list or an object allocates, in values.
const CONTAINER: usize = 5;

pub fn limit_values(json: &[u8], most: usize) -> Result<(), Error> {
    let (mut values, mut is_in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b',', false) => values += 1,
            (b'[' | b'{', false) => values += CONTAINER,
            _ => {}
        }
        if values > most {
            return Err(Code::RequestTooLarge.because(format!(
                "The JSON may have {most} values at most, where a list or an object counts as {CONTAINER}."
            )));
        }
    }
    Ok(())
}

#[test]
fn what_strings_hold_is_not_counted() {
    let json = br#"["\",[{", "\\", {}]"#;
    assert_eq!([11, 12].map(|most| limit_values(json, most).is_ok()), [false, true]);
}
