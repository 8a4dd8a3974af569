//! Lets `object` read a file without its feature `std`. With that it makes a `HashMap`, for which
//! `std` keeps `/dev/urandom` open on Linux before 3.17, in one thread's table of descriptors.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::{ReadCache, ReadCacheOps};

pub struct Reader<'a> {
    file: &'a File,
    position: u64,
}

pub fn cached(file: &File) -> ReadCache<Reader<'_>> {
    ReadCache::new(Reader { file, position: 0 })
}

impl ReadCacheOps for Reader<'_> {
    fn len(&mut self) -> Result<u64, ()> {
        self.file.metadata().map(|file| file.len()).map_err(drop)
    }

    fn seek(&mut self, position: u64) -> Result<u64, ()> {
        self.position = position;
        Ok(position)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ()> {
        let length = self.file.read_at(buffer, self.position).map_err(drop)?;
        self.position += length as u64;
        Ok(length)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<(), ()> {
        self.file.read_exact_at(buffer, self.position).map_err(drop)?;
        self.position += buffer.len() as u64;
        Ok(())
    }
}
