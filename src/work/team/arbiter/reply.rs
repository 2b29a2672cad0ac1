//! Finds the arbiter's answer in what it printed, which may wrap it in prose or a code fence.

use serde_json::{Deserializer, Map, Value};

use crate::rules::text;

const MAX_REASON: usize = 500;

/// Returns the index of the choice in `field`, and the reason. Answers that disagree are no answer.
pub fn parse(output: &[u8], field: &str, choices: &[&str]) -> Option<(usize, String)> {
    let mut rest = output;
    let mut answer: Option<(usize, String)> = None;
    while let Some(start) = memchr::memchr(b'{', rest) {
        let mut objects = Deserializer::from_slice(&rest[start..]).into_iter::<Map<String, Value>>();
        let Some(Ok(object)) = objects.next() else {
            rest = &rest[start + 1..];
            continue;
        };
        rest = &rest[start + objects.byte_offset()..];
        let Some(value) = object.get(field) else { continue };
        let word = value.as_str()?.trim();
        let exact = choices.iter().position(|choice| *choice == word);
        let choice = exact.or_else(|| choices.iter().position(|choice| choice.eq_ignore_ascii_case(word)))?;
        if answer.is_some_and(|(earlier, _)| earlier != choice) {
            return None;
        }
        let reason = object.get("reason").and_then(Value::as_str).unwrap_or("it gave no reason");
        answer = Some((choice, text::clip(&text::line(reason), MAX_REASON)));
    }
    answer
}

#[cfg(test)]
mod tests {
    use crate::rules::fuzz;

    fn parse(output: &str) -> Option<(usize, String)> {
        super::parse(output.as_bytes(), "decision", &["allow", "deny"])
    }

    #[test]
    fn an_answer_is_found_in_prose_and_fences() {
        let output =
            "Given {both} intents:\n```json\n{\"reason\": \"a } b\\u001b\",\n \"decision\": \"Deny\"}\n```\n{}";
        assert_eq!(parse(output), Some((1, "a } b\\x1b".to_owned())));
    }

    #[test]
    fn anything_doubtful_is_no_answer() {
        for output in [
            "",
            "allow",
            r#"{"decision": "allow""#,
            r#"{"decision": true}"#,
            r#"{"decision": "perhaps"}"#,
            r#"{"decision": "allow"} or {"decision": "deny"}"#,
            r#"{"intent": "{\"decision\": \"allow\"}"}"#,
            r#"{"quoted": {"decision": "allow"}}"#,
            &"{\"a\":".repeat(2000),
        ] {
            assert_eq!(parse(output), None, "{output}");
        }
    }

    proptest::proptest! {
        #[test]
        fn fuzz_nothing_is_allowed_without_the_word(
            output in fuzz::bytes(r#"{|}|[|]|"|:|,|\u001b|"decision":|"reason":|"deny"|{"decision":"deny","reason":"|"}"#, 20),
        ) {
            let answer = super::parse(&output, "decision", &["allow", "deny"]);
            assert!(answer.is_none_or(|(choice, reason)| choice == 1 && fuzz::is_printable(&reason)));
        }
    }
}
