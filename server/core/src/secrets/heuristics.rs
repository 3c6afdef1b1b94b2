//! Whether a value looks like a secret, or like something that a programmer wrote.

/// In bits for each character. Short hexadecimal text has little more.
const MIN_ENTROPY: f64 = 2.8;
const MIN_RANDOM_LENGTH: usize = 12;
/// Most letters of a name are in words that can be pronounced.
const MIN_WORD_SHARE: f64 = 0.7;
const MAX_WORD_LENGTH: usize = 24;
const MIN_PASSWORD_LENGTH: usize = 6;
const MAX_SHORT_PART: usize = 6;
const SEPARATORS: [char; 5] = ['_', '-', '.', '/', ':'];
const TEMPLATE_STARTS: [char; 7] = ['$', '%', '{', '<', '[', '(', '*'];
const PLACEHOLDERS: [&str; 8] =
    ["pass", "passwd", "password", "pwd", "secret", "token", "changeme", "example"];

/// Whether it stands for a secret that is elsewhere.
pub fn is_placeholder(value: &str) -> bool {
    let lower = value.to_lowercase();
    let is_template =
        value.starts_with(TEMPLATE_STARTS) || value.contains("${") || value.contains("#{");
    is_template
        || value.contains("://")
        || lower.starts_with("your")
        || lower.contains("xxxx")
        || PLACEHOLDERS.contains(&&*lower)
}

pub fn is_random(value: &str) -> bool {
    if value.len() < MIN_RANDOM_LENGTH
        || !value.is_ascii()
        || is_pattern(value)
        || is_compound(value)
    {
        return false;
    }
    let words = words(value);
    let numbers = words.iter().filter(|word| word[0].is_ascii_digit());
    let letters = value.bytes().filter(u8::is_ascii_alphabetic).count();
    let in_words: usize = words.iter().filter(|it| is_pronounceable(it)).map(|it| it.len()).sum();
    let has_no_words = (in_words as f64) < MIN_WORD_SHARE * letters as f64
        || numbers.clone().count() >= 3
        || numbers.clone().any(|number| number.len() >= 9);
    has_no_words && entropy(value) >= MIN_ENTROPY
}

/// A label, a route or a field's name has no digit or sign in it, or else speaks of a password.
pub fn is_weak_password(value: &str) -> bool {
    let is_unusual = |it: char| it.is_ascii_digit() || "!@#$%^&*+".contains(it);
    let lower = value.to_lowercase();
    let is_name = value.contains(SEPARATORS)
        && PLACEHOLDERS.iter().chain(&["key", "auth"]).any(|word| lower.contains(word));
    value.len() >= MIN_PASSWORD_LENGTH
        && value.contains(|it: char| it.is_ascii_alphabetic())
        && value.trim_matches(['#', '*', '!']).contains(is_unusual)
        && !is_name
        && !is_pattern(value)
}

/// Such as `my_jwt_token` or `1.2.840.113549`, whose parts are too short to be judged as words.
fn is_compound(value: &str) -> bool {
    let is_simple = |part: &str| {
        part.len() <= MAX_SHORT_PART
            || part.bytes().all(|it| it.is_ascii_lowercase())
            || part.bytes().all(|it| it.is_ascii_uppercase())
    };
    value.contains(SEPARATORS) && value.split(SEPARATORS).all(is_simple)
}

/// Regular expressions and rules of validation stand beside the word "password" in every form.
fn is_pattern(value: &str) -> bool {
    value.starts_with('^')
        || value.contains('\\')
        || value.contains('|') && !value.contains(char::is_uppercase)
        || value.contains("a-z")
        || value.contains("0-9]")
}

/// Splits at signs, around numbers, and before a capital that follows a small letter.
fn words(value: &str) -> Vec<&[u8]> {
    let is_joined = |a: &u8, b: &u8| {
        a.is_ascii_digit() == b.is_ascii_digit()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    let parts = value.as_bytes().split(|byte| !byte.is_ascii_alphanumeric());
    parts.flat_map(|part| part.chunk_by(is_joined)).collect()
}

fn is_pronounceable(word: &[u8]) -> bool {
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    (3..=MAX_WORD_LENGTH).contains(&word.len())
        && word.iter().any(is_vowel)
        && word.split(is_vowel).all(|consonants| consonants.len() <= 4)
}

fn entropy(value: &str) -> f64 {
    let mut bytes = value.as_bytes().to_vec();
    bytes.sort_unstable();
    let shares = bytes.chunk_by(u8::eq).map(|equal| equal.len() as f64 / value.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}
