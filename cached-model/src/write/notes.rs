//! Takes in the notes that triggers left: what they invalidate, and what the triggers could not pay.

use sea_orm::DbErr;

use super::pending::Parents;
use super::work::Work;
use super::{Image, Invalidated, Key};
use crate::outbox::{self, Fact, Note};
use crate::schema::{Cell, Schema, Table};
use crate::tag::Columns;

impl Invalidated {
    /// Without a note, anything may have changed, even the triggers.
    pub fn note(&mut self, schema: &Schema, note: Option<&Note>) {
        let Some(note @ Note { table, .. }) = note else {
            return self.extend([schema.tags.everything(), schema.tags.schema()]);
        };
        match (note.fact, &note.rows) {
            (Fact::Changed, None) => self.extend([table.tags.any_row(changed(note)), table.tags.unlisted()]),
            (Fact::Changed, Some(images)) => {
                let columns = changed(note);
                for image in images {
                    self.counted_row(table, image, columns);
                    if note.columns.is_none() {
                        self.counts.record(table, None, Some(image), false);
                    }
                }
            }
            (_, None) => self.extend([table.every_version()]),
            (_, Some(keys)) => real(keys).for_each(|key| self.version(table, &image_with(table, key))),
        }
    }
}

impl Work<'_> {
    /// Takes on a trigger's debt. Without a note, any counter may be wrong.
    pub async fn assume(&mut self, note: Option<&Note<'_>>) -> Result<(), DbErr> {
        let schema = self.schema;
        let keys = note.and_then(|note| note.rows.as_ref()).filter(|keys| keys.iter().flatten().all(Cell::is_known));
        let links = schema.links.iter().filter(|link| note.is_none_or(|note| note.table.id == link.parent));
        let (Some(note), Some(keys)) = (note, keys) else {
            links.for_each(|link| self.pending.miscount(link));
            self.invalidated.extend(note.map(|note| note.table.every_version()));
            return Ok(());
        };
        let parents = Parents::new(note.table, &note.table.primary_key);
        for key in real(keys) {
            if note.fact == Fact::OwedTouch {
                let version = note.columns.iter().flatten().next().copied();
                self.pending.touch(parents.clone(), key.clone(), version, self.touching);
            } else {
                for counter in links.clone().filter_map(|link| link.counter()) {
                    self.pending.count(parents.clone(), key.clone(), counter, None);
                }
            }
        }
        self.limit_pending().await
    }
}

/// Every column but those that the trigger found unchanged.
fn changed(Note { table, columns, .. }: &Note) -> Columns {
    let Some(changed) = columns else { return Columns::DATA };
    let is_unchanged = |id| outbox::compared(table).any(|compared| compared == id) && !changed.contains(&id);
    let bits = |unchanged: bool| {
        let ids = (0..table.columns.len()).filter(|&id| is_unchanged(id) == unchanged);
        ids.fold(Columns::default(), |all, id| all | table.columns[id].bit)
    };
    Columns::DATA.without(Columns::ROWS).without(bits(true)) | bits(false)
}

/// A child without a parent leaves a key of NULL.
fn real(keys: &[Key]) -> impl Iterator<Item = &Key> {
    keys.iter().filter(|key| !key.contains(&Cell::Null))
}

fn image_with(table: &Table, primary_key: &Key) -> Image {
    let mut image = vec![Cell::Unknown; table.columns.len()];
    table.primary_key.iter().zip(primary_key).for_each(|(&id, cell)| image[id] = cell.clone());
    image
}
