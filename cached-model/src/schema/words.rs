//! A rough reading of SQL that no parser takes: the bodies of triggers and routines, mostly.

use std::borrow::Cow;

pub(crate) fn lowercase(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
        Cow::Owned(text.to_lowercase())
    } else {
        Cow::Borrowed(text)
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || !character.is_ascii()
}

/// The words and punctuation of `text`, without comments and quotes.
///
/// Strings are split like the rest, as they may hold SQL. A quoted name with punctuation in it
/// appears whole and in parts.
pub(crate) fn split(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut quote = None;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let mut length = first.len_utf8();
        if is_in_word(first) {
            length = rest.find(|character| !is_in_word(character)).unwrap_or(rest.len());
            words.push(&rest[..length]);
        } else if quote.is_none() && rest.starts_with("-- ") {
            length = until("\n");
        } else if quote.is_none() && ["/* ", "/*\n", "/**"].iter().any(|opening| rest.starts_with(opening)) {
            length = until("*/");
        } else if quote == Some(first) {
            quote = None;
        } else if quote.is_none() && matches!(first, '\'' | '"' | '`') {
            quote = Some(first);
            let name = rest[1..].split(first).next().unwrap_or_default();
            words.extend((first != '\'' && !name.chars().all(is_in_word)).then_some(name));
        } else if !first.is_whitespace() && !matches!(first, '\'' | '"' | '`') {
            words.push(&rest[..length]);
        }
        rest = &rest[length..];
    }
    words
}

/// The words that an opening parenthesis follows, among which are the functions called.
pub(crate) fn called(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('(').filter_map(|(at, _)| {
        text[..at].trim_end().trim_end_matches(['"', '`']).rsplit(|character| !is_in_word(character)).next()
    })
}

/// Whether `column` may be the target of an assignment in `words`, rather than only read or compared.
pub(crate) fn assigns(words: &[&str], column: &str) -> bool {
    const BEFORE_COMPARISON: [&str; 9] = ["where", "and", "or", "on", "when", "if", "elsif", "not", "("];
    let is_target = |at: usize| {
        if !matches!(words.get(at + 1), Some(&("=" | ":"))) {
            return false;
        }
        let mut before = &words[..at];
        while let [rest @ .., _, "."] = before {
            before = rest;
        }
        before.last().is_none_or(|word| !BEFORE_COMPARISON.contains(word))
    };
    let has_list = words.windows(2).any(|pair| matches!(pair, ["set", "("] | ["into", "new"]));
    let column = lowercase(column);
    (0..words.len()).any(|at| words[at] == column && (has_list || is_target(at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_strings_stay() {
        let words = split("-- don't execute\nupdate \"my t\" set a = '-- b' /* c */");
        assert_eq!(words, ["update", "my t", "my", "t", "set", "a", "=", "-", "-", "b"]);
    }

    #[test]
    fn a_comparison_is_not_an_assignment() {
        let words = split("update posts set posts.user_id = new.id, a = 1 where posts.id = 2 and b = 3");
        let assigned = ["user_id", "a", "id", "b"].map(|column| assigns(&words, column));
        assert_eq!(assigned, [true, true, false, false]);
    }

    #[test]
    fn calls_are_found_through_quotes_and_spaces() {
        assert_eq!(called("SELECT app.\"bump\" (1), é(2)").collect::<Vec<_>>(), ["bump", "é"]);
    }
}
