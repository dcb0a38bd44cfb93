//! Calls that may differ never share an entry.

use std::any::type_name;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;
use std::path::Path;

use cached_model::cached;
use serde::Serialize;

use super::{Runs, note};

#[cached]
fn shown<T: Serialize + Debug>(value: T) -> String {
    format!("{value:?}")
}

/// Calls twice, so that the second round meets every entry of the first.
fn assert_apart<T: Serialize + Debug + Clone>(values: &[T]) {
    for value in values.iter().chain(values) {
        assert_eq!(shown(value.clone()), format!("{value:?}"));
        assert!(shown_cache(value.clone()).peek().is_some());
    }
}

#[test]
fn arguments_that_look_alike_have_separate_entries() {
    assert_apart(&[("a:b", "c"), ("a", "b:c"), ("a:b:c", ""), ("", "a:b:c")]);
    assert_apart(&[None, Some(""), Some("None")]);
    assert_apart(&[0, 1]);
    assert_apart(&[0.0, -0.0, f64::NAN]);
    assert_apart(&[None, Some(None), Some(Some(()))]);
    assert_apart(&[vec![vec![1], vec![]], vec![vec![], vec![1]], vec![vec![1]], vec![]]);
    assert_apart(&[BTreeMap::from([(1, 2)]), BTreeMap::from([(2, 1)])]);
    assert_apart(&[Ok::<u8, u8>(1), Err(1)]);
    assert_apart(&[serde_json::json!(1), serde_json::json!("1"), serde_json::json!(1.0), serde_json::json!([1])]);
    assert_apart(&["1.0", "1.00"].map(|text| text.parse::<sea_orm::prelude::Decimal>().unwrap()));
    let moments = ["2020-01-01T01:00:00+01:00", "2020-01-01T00:00:00+00:00"];
    assert_apart(&moments.map(|text| chrono::DateTime::parse_from_rfc3339(text).unwrap()));
}

#[test]
fn what_serde_hides_of_an_argument_still_counts() {
    #[derive(Clone, Debug, Serialize)]
    struct Filter {
        #[serde(skip)]
        _is_admin: bool,
    }
    #[derive(Clone, Debug, Serialize)]
    #[serde(untagged)]
    enum Owner {
        User(i32),
        Team(i32),
    }
    #[derive(Clone, Debug, Serialize)]
    #[serde(transparent)]
    struct Name {
        text: &'static str,
        #[serde(skip)]
        _is_exact: bool,
    }
    assert_apart(&[Filter { _is_admin: true }, Filter { _is_admin: false }]);
    assert_apart(&[Owner::User(1), Owner::Team(1)]);
    assert_apart(&[vec![Some(Owner::User(1))], vec![Some(Owner::Team(1))]]);
    assert_apart(&[Name { text: "a", _is_exact: true }, Name { text: "a", _is_exact: false }]);
}

#[test]
fn types_are_part_of_the_key() {
    struct Board<T>(PhantomData<T>);

    impl<T> Board<T> {
        #[cached]
        fn name() -> String {
            type_name::<T>().to_owned()
        }
    }

    #[cached]
    fn sized<T, const N: usize>() -> usize {
        size_of::<T>() * N
    }

    #[cached]
    fn kind(value: impl Serialize + Debug) -> String {
        std::any::type_name_of_val(&value).to_owned()
    }

    assert_eq!([Board::<u8>::name(), Board::<u16>::name()], ["u8", "u16"]);
    assert_eq!(Board::<u8>::name_cache().peek().as_deref(), Some("u8"));
    assert_eq!([sized::<u8, 1>(), sized::<u16, 1>(), sized::<u16, 2>()], [1, 2, 4]);
    assert_ne!(kind("a"), kind(Path::new("a")));
    assert_ne!(kind("a"), kind("a".to_owned()));
}

#[test]
fn equal_functions_in_two_places_have_separate_entries() {
    macro_rules! place {
        ($module:ident, $answer:literal) => {
            mod $module {
                const ANSWER: u8 = $answer;
                pub struct Board;

                #[cached_model::cached]
                pub fn answer() -> u8 {
                    ANSWER
                }

                impl Board {
                    #[cached_model::cached]
                    pub fn answer() -> u8 {
                        ANSWER
                    }
                }
            }
        };
    }
    place!(first, 1);
    place!(second, 2);
    assert_eq!([first::answer(), second::answer(), first::Board::answer(), second::Board::answer()], [1, 2, 1, 2]);
}

impl note::Model {
    #[cached(skip(runs))]
    fn heading(&self, runs: &Runs) -> String {
        runs.add();
        format!("{} {:?}", self.title, self.r#type)
    }

    #[cached]
    fn through_a_helper(&self) -> String {
        self.described()
    }

    #[cached]
    fn through_a_format(&self) -> String {
        format!("{self:?}")
    }

    #[cached]
    fn through_a_pattern(&self) -> String {
        let Self { title, scratch, .. } = self;
        format!("{title}{scratch:?}")
    }

    #[cached]
    fn beside_another_self(&self) -> String {
        struct Loud<'a> {
            text: &'a str,
        }
        impl Display for Loud<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.text.to_uppercase())
            }
        }
        Loud { text: &self.title }.to_string()
    }

    #[cached(key = ["revision", "type"], skip(runs))]
    fn versioned(&self, runs: &Runs) -> usize {
        runs.add()
    }

    #[cached(manual, skip(runs))]
    fn by_hand(&self, runs: &Runs) -> String {
        format!("{}{}", self.title, runs.add())
    }

    fn described(&self) -> String {
        format!("{self:?}")
    }
}

#[test]
fn the_fields_that_the_body_reads_are_in_the_key_and_no_others() {
    let (note, runs) = (note::titled(1, "a"), Runs::default());
    assert_eq!(note.heading(&runs), "a None");
    assert_eq!(note::Model { revision: 9, ..note.clone() }.heading(&runs), "a None");
    assert_eq!(runs.count(), 1);
    assert_eq!(note::titled(1, "b").heading(&runs), "b None");
    assert_eq!(note::Model { r#type: Some(String::new()), ..note }.heading(&runs), "a Some(\"\")");
}

#[test]
fn every_field_is_in_the_key_once_self_escapes() {
    let plain = note::titled(2, "a");
    let others = [note::titled(2, "b"), note::Model { scratch: vec![(1, 2)], ..plain.clone() }, plain.clone()];
    for note in [plain].iter().chain(&others) {
        assert_eq!(note.through_a_helper(), note.described());
        assert_eq!(note.through_a_format(), note.described());
        assert_eq!(note.through_a_pattern(), format!("{}{:?}", note.title, note.scratch));
        assert_eq!(note.beside_another_self(), note.title.to_uppercase());
        assert!(note.through_a_helper_cache().peek().is_some());
    }
}

#[test]
fn key_columns_version_the_entry_and_forget_drops_every_version() {
    let (old, runs) = (note::titled(3, "a"), Runs::default());
    let new = note::Model { revision: 1, ..old.clone() };
    assert_eq!([&old, &old, &new, &new].map(|note| note.versioned(&runs)), [1, 1, 2, 2]);
    assert_eq!(note::titled(4, "a").versioned(&runs), 3);
    old.versioned_cache(&runs).forget();
    assert_eq!(new.versioned_cache(&runs).peek(), None);
    assert_eq!(note::titled(4, "a").versioned_cache(&runs).peek(), Some(3));
}

#[test]
fn a_manual_entry_changes_only_when_told() {
    let (old, new, runs) = (note::titled(5, "a"), note::titled(5, "b"), Runs::default());
    assert_eq!([old.by_hand(&runs), new.by_hand(&runs)], ["a1", "a1"]);
    assert_eq!([new.by_hand_cache(&runs).force(), old.by_hand(&runs)], ["b2", "b2"]);
}

#[test]
fn a_key_starts_readably_and_holds_no_argument() {
    let key = note::titled(123, "a").heading_cache(&Runs::default()).key();
    assert!(key.contains("macro_notes/123/heading/"), "{key}");
    assert!(!shown_cache("a password").key().contains("password"));
}
