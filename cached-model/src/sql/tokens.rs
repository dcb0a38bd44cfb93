//! A statement's tokens and where they are in its text, so that parts of it can be reused as written.

use std::ops::Range;

use sea_orm::DbBackend;
use sqlparser::ast::Statement;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserOptions};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::{Fragment, constant};

/// The parser limits nesting but not chains such as `a OR b OR ..`, whose trees are as deep as they are long.
const CHAIN_PER_DEPTH: usize = 30;
/// The stack that one level of the syntax tree may take. The parser's frames are huge without optimisation.
const STACK_PER_LEVEL: usize = if cfg!(debug_assertions) { 128 << 10 } else { 16 << 10 };
const LEAST_LEVELS: usize = 8;
const MAX_STACK: usize = 1 << 30;

pub(super) struct Tokens<'a> {
    pub text: &'a str,
    backend: DbBackend,
    /// With each `?` numbered.
    all: Vec<TokenWithSpan>,
    /// Without whitespace and comments.
    pub items: Vec<Item>,
}

pub(super) struct Item {
    index: usize,
    pub bytes: Range<usize>,
    /// How many parentheses it is inside. A parenthesis is outside itself.
    pub depth: usize,
}

fn dialect(backend: DbBackend) -> &'static dyn Dialect {
    match backend {
        DbBackend::Postgres => &PostgreSqlDialect {},
        DbBackend::MySql => &MySqlDialect {},
        _ => &SQLiteDialect {},
    }
}

impl<'a> Tokens<'a> {
    pub fn of(text: &'a str, backend: DbBackend) -> Option<Self> {
        // Whether such a comment runs depends on the server's version.
        if backend == DbBackend::MySql && (text.contains("/*!") || text.contains("/*M!")) {
            return None;
        }
        let mut all = Tokenizer::new(dialect(backend), text).with_unescape(false).tokenize_with_location().ok()?;
        let mut cursor = Cursor { text, at: Location::new(1, 1), byte: 0 };
        let (mut items, mut depth, mut placeholders) = (Vec::new(), 0_usize, 0);
        for (index, TokenWithSpan { token, span }) in all.iter_mut().enumerate() {
            match token {
                Token::Whitespace(_) => continue,
                Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
                Token::Placeholder(name) if name == "?" => {
                    placeholders += 1;
                    *name = format!("?{placeholders}");
                }
                _ => {}
            }
            items.push(Item { index, bytes: cursor.seek(span.start)..cursor.seek(span.end), depth });
            depth += usize::from(matches!(token, Token::LParen | Token::LBracket));
        }
        Some(Self { text, backend, all, items })
    }

    pub fn token(&self, item: usize) -> &Token {
        self.items.get(item).map_or(&Token::EOF, |item| &self.all[item.index].token)
    }

    pub fn keyword(&self, item: usize) -> Keyword {
        match self.token(item) {
            Token::Word(word) if item == 0 || *self.token(item - 1) != Token::Period => word.keyword,
            _ => Keyword::NoKeyword,
        }
    }

    /// The text of each statement.
    pub fn statements(&self) -> Vec<&'a str> {
        let statements = self.items.split(|item| self.all[item.index].token == Token::SemiColon);
        statements.filter_map(|items| Some(&self.text[items.first()?.bytes.start..items.last()?.bytes.end])).collect()
    }

    /// One past the last item that is not a semicolon.
    pub fn end(&self) -> usize {
        (0..self.items.len()).rfind(|&item| *self.token(item) != Token::SemiColon).map_or(0, |last| last + 1)
    }

    /// The first of `keywords` outside parentheses from item `from` on, or else the end.
    pub fn find(&self, from: usize, keywords: &[Keyword]) -> usize {
        let end = self.end();
        (from..end).find(|&item| self.items[item].depth == 0 && keywords.contains(&self.keyword(item))).unwrap_or(end)
    }

    /// The byte at which the item before `item` ends.
    pub fn end_before(&self, item: usize) -> usize {
        self.items[item - 1].bytes.end
    }

    /// The byte at which the statement's own `SET` ends.
    pub fn end_of_set(&self) -> Option<usize> {
        Some(self.find(0, &[Keyword::SET])).filter(|&set| set < self.end()).map(|set| self.end_before(set + 1))
    }

    /// These items, for use in another statement.
    pub fn fragment(&self, items: Range<usize>) -> Option<Fragment> {
        let mut fragment = Fragment::default();
        let mut is_subquery = Vec::new();
        let mut copied = self.items.get(items.start).map_or(0, |item| item.bytes.start);
        for item in items {
            let bytes = &self.items[item].bytes;
            fragment.push(&self.text[copied..bytes.start]);
            copied = bytes.end;
            match self.token(item) {
                Token::Placeholder(name) => {
                    fragment.push_value(constant::value_index(name)?);
                    continue;
                }
                Token::LParen => is_subquery.push(matches!(self.keyword(item + 1), Keyword::SELECT | Keyword::WITH)),
                // A subquery of a write reads the latest rows in MySQL. That of a SELECT must be told to.
                Token::RParen if is_subquery.pop() == Some(true) && self.backend == DbBackend::MySql => {
                    let is_locking = [Keyword::UPDATE, Keyword::SHARE, Keyword::MODE, Keyword::LOCKED, Keyword::NOWAIT];
                    fragment.push(if is_locking.contains(&self.keyword(item - 1)) {
                        ""
                    } else {
                        " LOCK IN SHARE MODE"
                    });
                }
                _ => {}
            }
            fragment.push(&self.text[bytes.clone()]);
        }
        Some(fragment)
    }

    /// Hands the syntax tree to `examine`, on a stack that is deep enough to build, walk and drop it.
    pub fn parse<T>(&self, max_depth: usize, examine: impl FnOnce(Statement) -> T) -> Option<T> {
        let chain = Some(self.longest_chain()).filter(|&chain| chain <= max_depth.saturating_mul(CHAIN_PER_DEPTH))?;
        let stack = (chain + LEAST_LEVELS).saturating_mul(STACK_PER_LEVEL).min(MAX_STACK);
        stacker::maybe_grow(stack, stack, || self.statement(max_depth).map(examine))
    }

    fn statement(&self, max_depth: usize) -> Option<Statement> {
        // The parser would take PostgreSQL's `U&"n\0061me"` for an operator and some other name.
        if self.text.contains("U&\"") || self.text.contains("u&\"") {
            return None;
        }
        let parser = Parser::new(dialect(self.backend)).with_recursion_limit(max_depth);
        let mut parser =
            parser.with_options(ParserOptions::new().with_unescape(false)).with_tokens_with_locations(self.all.clone());
        let statement = parser.parse_statement().ok()?;
        matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon).then_some(statement)
    }

    /// At least as many as the operators on any one path through the syntax tree.
    fn longest_chain(&self) -> usize {
        #[derive(Default)]
        struct Group {
            set_operators: usize,
            operators: usize,
            longest_run: usize,
            longest_inner: usize,
        }
        let length = |group: Group| group.set_operators + group.longest_run.max(group.operators) + group.longest_inner;
        let (mut outer, mut group) = (Vec::new(), Group::default());
        for item in 0..self.items.len() {
            match self.token(item) {
                Token::LParen | Token::LBracket | Token::LBrace => outer.push(std::mem::take(&mut group)),
                token @ (Token::RParen | Token::RBracket | Token::RBrace) => {
                    let inner = length(std::mem::replace(&mut group, outer.pop().unwrap_or_default()));
                    // As in `int[][]`.
                    group.operators += usize::from(*token == Token::RBracket);
                    group.longest_inner = group.longest_inner.max(inner + 1);
                }
                Token::Comma => group.longest_run = group.longest_run.max(std::mem::take(&mut group.operators)),
                Token::Period | Token::Placeholder(_) | Token::Number(..) | Token::SingleQuotedString(_) => {}
                Token::Word(word) => match word.keyword {
                    Keyword::NoKeyword => {}
                    Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS => group.set_operators += 1,
                    _ => group.operators += 1,
                },
                _ => group.operators += 1,
            }
        }
        outer.into_iter().chain([group]).map(length).sum()
    }
}

/// Turns lines and columns into bytes, moving forwards only.
struct Cursor<'a> {
    text: &'a str,
    at: Location,
    byte: usize,
}

impl Cursor<'_> {
    fn seek(&mut self, target: Location) -> usize {
        while self.at < target
            && let Some(next) = self.text[self.byte..].chars().next()
        {
            self.byte += next.len_utf8();
            let Location { line, column } = self.at;
            self.at = if next == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        self.byte
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Sql;

    #[test]
    fn a_fragment_keeps_its_text_and_its_own_values() {
        let text = "UPDATE t SET a = ?, b = 'é?' -- ?\nWHERE c = ? AND d IN (SELECT 'it''s');";
        let tokens = Tokens::of(text, DbBackend::MySql).unwrap();
        let fragment = tokens.fragment(tokens.find(0, &[Keyword::WHERE])..tokens.end()).unwrap();
        let mut sql = Sql::new(DbBackend::MySql, "");
        sql.fragment(&fragment, &[1.into(), 2.into()]);
        let statement = sql.finish();
        assert_eq!(statement.sql, "WHERE c = ? AND d IN (SELECT 'it''s' LOCK IN SHARE MODE)");
        assert_eq!(statement.values.unwrap().0, [2.into()]);
    }

    #[test]
    fn long_chains_are_not_parsed_and_long_lists_are() {
        let parses = |text: String| Tokens::of(&text, DbBackend::Sqlite).unwrap().parse(50, drop).is_some();
        assert!(!parses(format!("SELECT 1 WHERE {} 1", "a = 1 OR ".repeat(50_000))));
        assert!(!parses(format!("{} SELECT 1, 2", "SELECT 1, 2 UNION ".repeat(50_000))));
        assert!(parses(format!("INSERT INTO t VALUES {} (1)", "(CAST(? AS text)), ".repeat(5_000))));
    }
}
