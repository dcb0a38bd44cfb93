//! The columns that a statement names anywhere, and so may use.

use foldhash::{HashMap, HashSet};
use sqlparser::ast::{Ident, ObjectName};

use crate::schema::Table;
use crate::tag::Columns;

/// They change with any column, or stand for one under another name.
const HIDDEN_COLUMNS: [&str; 9] = ["rowid", "_rowid_", "_rowid", "oid", "ctid", "xmin", "xmax", "cmin", "cmax"];

/// All names are in lowercase, which can only add matches.
#[derive(Default)]
pub(super) struct Mentions {
    bare: HashSet<String>,
    qualified: HashMap<String, HashSet<String>>,
    /// Names that may stand for whole rows.
    whole: HashSet<String>,
    /// Something uses columns without naming them.
    pub is_total: bool,
}

fn lowercase(name: &Ident) -> String {
    let Some(quote) = name.quote_style else { return name.value.to_lowercase() };
    name.value.to_lowercase().replace(&format!("{quote}{quote}"), &quote.to_string())
}

impl Mentions {
    pub fn name(&mut self, name: &Ident) {
        self.bare.insert(lowercase(name));
    }

    /// A name used as a value is a column or, in PostgreSQL, a whole row.
    pub fn value(&mut self, name: &Ident) {
        self.is_total |= HIDDEN_COLUMNS.contains(&&*lowercase(name));
        self.whole.insert(lowercase(name));
    }

    pub fn path(&mut self, parts: &[Ident]) {
        // With three parts or more, the table is not always the last but one.
        for (at, pair) in parts.windows(2).enumerate() {
            self.qualified.entry(lowercase(&pair[0])).or_default().insert(lowercase(&pair[1]));
            if at == 0 && parts.len() > 2 {
                self.name(&pair[0]);
            }
        }
    }

    pub fn all_of(&mut self, source: &ObjectName) {
        self.whole.extend(source.0.iter().filter_map(|part| part.as_ident()).map(lowercase));
    }

    /// The columns of `table` that the statement may use, where it goes by `name`.
    pub fn columns(&self, table: &Table, name: &Ident) -> Columns {
        let name = lowercase(name);
        let qualified = self.qualified.get(&name);
        let (mut used, mut found) = (Columns::ROWS, HashSet::default());
        for column in &table.columns {
            let column_name = column.name.to_lowercase();
            let is_qualified = qualified.is_some_and(|names| names.contains(&column_name));
            if is_qualified || self.bare.contains(&column_name) {
                used |= column.bit;
            }
            found.extend(is_qualified.then_some(column_name));
        }
        // `posts.to_json` is a function of the whole row.
        let names_no_column = qualified.is_some_and(|names| names.len() > found.len());
        if self.is_total || names_no_column || self.whole.contains(&name) { Columns::DATA } else { used }
    }
}
