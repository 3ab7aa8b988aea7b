//! A checksum beside each stored file. Damaged weights would load, and give wrong output.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::Path;

use crate::Error;
use crate::error::AtPath;

const EXTENSION: &str = "crc32";

pub(crate) fn record(file: &Path) -> Result<(), Error> {
    let (path, sum) = (file.with_added_extension(EXTENSION), sum_of(file)?);
    let mut record = File::create(&path).at(&path)?;
    record.write_all(sum.as_bytes()).and_then(|()| record.sync_all()).at(&path)
}

/// Whether it is a record, or a file that has one.
pub(crate) fn covers(path: &Path) -> bool {
    path.extension().is_some_and(|found| found == EXTENSION)
        || path.with_added_extension(EXTENSION).exists()
}

/// A file without a record passes: that is how to keep one that was changed on purpose.
pub(crate) fn verify(file: &Path) -> Result<(), Error> {
    let path = file.with_added_extension(EXTENSION);
    match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(recorded) if recorded == sum_of(file)?.as_bytes() => Ok(()),
        Ok(_) => Err(Error::malformed(file, "it is damaged; delete its folder to get it again")),
        Err(cause) => Err(cause).at(&path),
    }
}

/// CRC-32 keeps up with the disk, and the load then finds the file in memory.
fn sum_of(file: &Path) -> Result<String, Error> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(file).at(file)?);
    let mut sum = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = reader.fill_buf().at(file)? {
        sum.update(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
    Ok(format!("{:08x}", sum.finalize()))
}
