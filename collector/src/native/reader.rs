//! Lets `object` read a file without its feature `std`. With that it makes a `HashMap`, for which
//! `std` keeps `/dev/urandom` open on Linux before 3.17, in one thread's table of descriptors.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use object::{ReadCache, ReadCacheOps};

pub struct Reader<'a>(&'a File);

pub fn cached(file: &File) -> ReadCache<Reader<'_>> {
    ReadCache::new(Reader(file))
}

impl ReadCacheOps for Reader<'_> {
    fn len(&mut self) -> Result<u64, ()> {
        Seek::seek(&mut self.0, SeekFrom::End(0)).map_err(drop)
    }

    fn seek(&mut self, position: u64) -> Result<u64, ()> {
        Seek::seek(&mut self.0, SeekFrom::Start(position)).map_err(drop)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ()> {
        Read::read(&mut self.0, buffer).map_err(drop)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<(), ()> {
        Read::read_exact(&mut self.0, buffer).map_err(drop)
    }
}
