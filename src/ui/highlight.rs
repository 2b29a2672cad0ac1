//! Source lines as markup, with a class on each token. The style sheet gives the colours, for light and dark.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use maud::{Markup, html};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::rules::RepoPath;

/// Once a file has taken this long, the rest of its lines stay plain.
const BUDGET: Duration = Duration::from_secs(2);

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first of these that matches a scope gives its class.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "c"),
        ("string", "s"),
        ("constant", "n"),
        ("keyword.operator", ""),
        ("keyword", "k"),
        ("storage", "k"),
        ("entity", "f"),
        ("support", "f"),
        ("variable.function", "f"),
        ("markup.heading", "k"),
        ("markup.raw", "s"),
    ];
    classes.into_iter().filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class))).collect()
});

pub struct Highlighter {
    syntax: Option<&'static SyntaxReference>,
    state: Option<(ParseState, ScopeStack)>,
    start: Instant,
}

impl Highlighter {
    pub fn new(path: &RepoPath) -> Self {
        let name = String::from_utf8_lossy(path.name());
        let extension = name.rsplit('.').next().unwrap_or_default();
        // Some languages are known by a whole name, such as `Makefile`.
        let syntax = SYNTAXES.find_syntax_by_extension(&name).or_else(|| SYNTAXES.find_syntax_by_extension(extension));
        Self { syntax, state: None, start: Instant::now() }
    }

    /// Forgets the lines so far. Call this where lines have been left out.
    pub fn restart(&mut self) {
        self.state = None;
    }

    /// Returns a copy for lines that are no part of what follows, such as removed ones.
    pub fn fork(&self) -> Self {
        Self { state: self.state.clone(), ..*self }
    }

    pub fn line(&mut self, text: &str) -> Markup {
        self.tokens(&format!("{text}\n")).unwrap_or_else(|| html! { (text) })
    }

    fn tokens(&mut self, line: &str) -> Option<Markup> {
        let syntax = self.syntax?;
        if self.start.elapsed() >= BUDGET {
            return None;
        }
        let (parser, stack) = self.state.get_or_insert_with(|| (ParseState::new(syntax), ScopeStack::new()));
        let operations = parser.parse_line(line, &SYNTAXES).ok()?;
        let mut tokens: Vec<(&str, String)> = Vec::new();
        for (text, operation) in ScopeRegionIterator::new(&operations, line) {
            stack.apply(operation).ok()?;
            let class = stack.as_slice().iter().rev().copied().find_map(class_of).unwrap_or_default();
            match (text.trim_end_matches('\n'), tokens.last_mut()) {
                ("", _) => {}
                (text, Some((last, token))) if *last == class => token.push_str(text),
                (text, _) => tokens.push((class, text.to_owned())),
            }
        }
        Some(html! {
            @for (class, text) in tokens {
                @if class.is_empty() { (text) } @else { span class=(class) { (text) } }
            }
        })
    }
}

fn class_of(scope: Scope) -> Option<&'static str> {
    CLASSES.iter().find(|(prefix, _)| prefix.is_prefix_of(scope)).map(|(_, class)| *class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_get_classes_and_stay_text() {
        let line = |path: &str| Highlighter::new(&path.into()).line("return '<b>'  # &").into_string();
        let python =
            r#"<span class="k">return</span> <span class="s">'&lt;b&gt;'</span>  <span class="c"># &amp;</span>"#;
        assert_eq!(line("src/a.py"), python);
        assert_eq!(line("a.no-such-language"), "return '&lt;b&gt;'  # &amp;");
    }
}
