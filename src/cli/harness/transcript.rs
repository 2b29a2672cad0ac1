//! The end of a harness's transcript, which says what the model got where no hook does.
//!
//! A transcript has one JSON object on each line, and grows at its end.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use serde_json::Value;

use crate::work::team::hooks::Recorded;

/// This much of the end is read. It holds several results of the largest size that a harness lets through.
const TAIL_BYTES: u64 = 512 << 10;

/// The most results that one hook passes on. Earlier hooks have had those before them.
pub const MAX_RESULTS: usize = 8;

#[derive(Default)]
pub struct Transcript {
    /// The latest results that the model has got, oldest first.
    pub results: Vec<Recorded>,
    /// The source of the script that is running, if one is.
    pub script: String,
}

/// Reads the end of the file. Its first line may be cut, and is then no JSON.
pub fn tail(path: &str) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    let length = file.metadata().ok()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES))).ok()?;
    let mut bytes = Vec::with_capacity(length.min(TAIL_BYTES) as usize);
    file.take(TAIL_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Adds to a script's output the texts of several lines that it holds as JSON. A script often prints a tool's whole
/// result, and the model reads the lines in it all the same.
pub fn unfolded(printed: &str) -> String {
    let mut all = printed.to_owned();
    for line in printed.lines() {
        if !line.contains("\\n") {
            continue;
        }
        // JSON that is spread over several lines has one field on each.
        let line = line.trim().trim_end_matches(',');
        if let Ok(value) = serde_json::from_str(line).or_else(|_| serde_json::from_str(&format!("{{{line}}}"))) {
            add_texts(&value, &mut all);
        }
    }
    all
}

fn add_texts(value: &Value, all: &mut String) {
    match value {
        Value::String(text) if text.contains('\n') => {
            all.push('\n');
            all.push_str(text);
        }
        Value::Array(items) => {
            for item in items {
                add_texts(item, all);
            }
        }
        Value::Object(fields) => {
            for field in fields.values() {
                add_texts(field, all);
            }
        }
        _ => {}
    }
}

/// Whether each line of the text stands in the script's source, as it is or as in a string. The model has then written
/// it, and the script hasn't taken it from a file.
pub fn is_spelled_out(text: &str, script: &str) -> bool {
    text.lines().all(|line| {
        let quoted = Value::from(line).to_string();
        script.contains(line) || script.contains(&quoted[1..quoted.len() - 1])
    })
}
