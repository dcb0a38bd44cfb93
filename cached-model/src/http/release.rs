//! Tells this program's code from that of the release before it.

use std::fs::File;
use std::io;
use std::sync::LazyLock;

use crate::random::random;

/// A hash of the running executable. If that cannot be read, a number that no other process has.
pub(super) fn fingerprint() -> u64 {
    static FINGERPRINT: LazyLock<u64> = LazyLock::new(|| {
        hash_executable().unwrap_or_else(|error| {
            tracing::warn!("cannot read the executable ({error}), so processes will not share responses");
            random()
        })
    });
    *FINGERPRINT
}

fn hash_executable() -> io::Result<u64> {
    // Unlike its path, this still leads to the running code after a deploy has replaced the file.
    let file = File::open("/proc/self/exe").or_else(|_| File::open(std::env::current_exe()?))?;
    let hash = blake3::Hasher::new().update_reader(file)?.finalize();
    Ok(u64::from_le_bytes(hash.as_bytes().as_chunks().0[0]))
}
