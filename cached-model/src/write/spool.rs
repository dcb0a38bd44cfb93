//! Any number of rows in bounded memory. A connection cannot run statements while it streams, so they wait here.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use sea_orm::DbErr;

use super::Image;

/// How many rows go in one of our statements. SQLite allows 1,000 terms in a condition.
pub(super) const CHUNK: usize = 400;
const CHUNKS_IN_MEMORY: usize = 25;

#[derive(Default)]
pub(super) struct Spool {
    in_memory: Vec<Vec<Image>>,
    file: Option<File>,
    /// Where each chunk in the file starts, and its length.
    in_file: Vec<(u64, usize)>,
    last: Vec<Image>,
    len: u64,
}

impl Spool {
    pub fn push(&mut self, image: Image) {
        self.len += 1;
        self.last.push(image);
        if self.last.len() == CHUNK {
            let chunk = std::mem::take(&mut self.last);
            // Where no file can be written, memory is better than failing the write.
            if self.in_memory.len() < CHUNKS_IN_MEMORY || self.spill(&chunk).is_err() {
                self.in_memory.push(chunk);
            }
        }
    }

    fn spill(&mut self, chunk: &[Image]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let bytes = rmp_serde::to_vec(chunk).map_err(io::Error::other)?;
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(&bytes)?;
        self.in_file.push((start, bytes.len()));
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn chunks(&self) -> impl Iterator<Item = Result<Vec<Image>, DbErr>> + Send {
        let spilled = self.file.iter().flat_map(|file| self.in_file.iter().map(move |&place| read(file, place)));
        let spilled = spilled.map(|chunk| {
            chunk.map_err(|error| DbErr::Custom(format!("cached-model: cannot read its temporary file: {error}")))
        });
        let last = (!self.last.is_empty()).then(|| Ok(self.last.clone()));
        self.in_memory.iter().cloned().map(Ok).chain(spilled).chain(last)
    }

    pub fn to_vec(&self) -> Result<Vec<Image>, DbErr> {
        Ok(self.chunks().collect::<Result<Vec<_>, _>>()?.concat())
    }
}

fn read(mut file: &File, (start, length): (u64, usize)) -> io::Result<Vec<Image>> {
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes)?;
    rmp_serde::from_slice(&bytes).map_err(io::Error::other)
}

impl FromIterator<Image> for Spool {
    fn from_iter<I: IntoIterator<Item = Image>>(images: I) -> Self {
        let mut spool = Self::default();
        images.into_iter().for_each(|image| spool.push(image));
        spool
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Cell;

    #[test]
    fn rows_beyond_the_memory_come_back_in_order() {
        let images = || (0..30_001).map(|id| vec![Cell::Int(id), Cell::Null, Cell::Bytes(vec![1])]);
        let spool: Spool = images().collect();
        assert_eq!(spool.in_memory.len(), CHUNKS_IN_MEMORY);
        assert!(spool.to_vec().unwrap().into_iter().eq(images()));
    }
}
