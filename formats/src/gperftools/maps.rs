//! From a process's addresses to those of its binaries.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSegment, ReadCache};
use rustc_hash::FxHashMap;
use stacktick_profile::{FrameKind, Id, Location, Module, NativeAddress};

use crate::error::Result;
use crate::import::{Import, UNKNOWN};

/// A line of /proc/PID/maps.
struct Mapping {
    addresses: Range<u64>,
    file_offset: u64,
    inode: u64,
    path: String,
}

struct Binary {
    module: Id<Module>,
    /// The offsets of each segment in the file, and its virtual address. Empty if it is not here.
    segments: Vec<(Range<u64>, u64)>,
}

pub struct Maps<'a> {
    /// By address.
    mappings: Vec<Mapping>,
    binaries: FxHashMap<String, Binary>,
    folders: &'a [PathBuf],
}

impl<'a> Maps<'a> {
    pub fn new(text: &str, folders: &'a [PathBuf], import: &mut Import) -> Result<Self> {
        let (mut mappings, mut build) = (Vec::new(), "");
        for line in text.lines() {
            build = line.trim_start().strip_prefix("build=").unwrap_or(build);
            if let Some(mut mapping) = parse(line) {
                mapping.path = mapping.path.replacen("$build", build, 1);
                import.spend_row(mapping.path.len())?;
                mappings.push(mapping);
            }
        }
        mappings.sort_by_key(|mapping| mapping.addresses.start);
        Ok(Self { mappings, binaries: FxHashMap::default(), folders })
    }

    pub fn location(&mut self, address: u64, import: &mut Import) -> Result<Id<Location>> {
        let after = self.mappings.partition_point(|mapping| mapping.addresses.start <= address);
        let Some(mapping) =
            self.mappings[..after].last().filter(|it| it.addresses.contains(&address))
        else {
            let frame = import.named(UNKNOWN, FrameKind::Marker)?;
            return import.frame(frame);
        };
        let binary = self.binaries.entry(mapping.path.clone());
        let Binary { module, segments } =
            binary.or_insert_with(|| find(mapping, self.folders, import));
        let in_file = (address - mapping.addresses.start).wrapping_add(mapping.file_offset);
        let segment = segments.iter().find(|(offsets, _)| offsets.contains(&in_file));
        let offset =
            segment.map_or(in_file, |(offsets, start)| start.wrapping_add(in_file - offsets.start));
        let name = import.builder.profile.modules[*module].unnamed_frame(offset);
        let frames = vec![import.named(&name, FrameKind::Native)?];
        let address = Some(NativeAddress { module: *module, offset });
        import.location(Location {
            address,
            compiled: None,
            frames,
            needs_symbols: segment.is_some(),
        })
    }
}

fn parse(line: &str) -> Option<Mapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let (file_offset, inode) = (hex(fields.nth(1)?)?, fields.nth(1)?.parse().ok()?);
    let path = fields.next().map(str::trim).filter(|path| !path.is_empty())?;
    Some(Mapping { addresses: hex(start)?..hex(end)?, file_offset, inode, path: path.into() })
}

/// The profile has no build ids, so only the inode says that a file is the one that ran.
fn find(mapping: &Mapping, folders: &[PathBuf], import: &mut Import) -> Binary {
    let path = Path::new(&mapping.path);
    let is_same = fs::metadata(path).is_ok_and(|file| file.ino() == mapping.inode);
    let copies =
        folders.iter().filter(|_| !is_same).filter_map(|it| Some(it.join(path.file_name()?)));
    let found = copies.chain([path.to_owned()]).find_map(|path| describe(&path));
    let name = &mapping.path;
    match &found {
        Some((module, _)) if !is_same => import.warn(format!(
            "{} is not known to be the build that ran; if it is not, its frames have wrong names",
            module.path
        )),
        None if path.is_absolute() => import.warn(format!(
            "frames in {name} have no names, as it is not here; give --debug-dir a folder with a copy"
        )),
        _ => {}
    }
    let (module, segments) =
        found.unwrap_or((Module { path: name.clone(), ..Module::default() }, Vec::new()));
    Binary { module: import.builder.module(module), segments }
}

type Segments = Vec<(Range<u64>, u64)>;

fn describe(path: &Path) -> Option<(Module, Segments)> {
    // Opening a pipe or a device could block.
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let cache = ReadCache::new(File::open(path).ok()?);
    let elf = object::File::parse(&cache).ok()?;
    let segments = elf.segments().map(|segment| {
        let (start, size) = segment.file_range();
        (start..start.saturating_add(size), segment.address())
    });
    let modified = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    let module = Module {
        path: path.to_string_lossy().into(),
        build_id: elf.build_id().ok()?.unwrap_or_default().into(),
        file_stamp: Some((metadata.len(), modified.as_nanos() as u64)),
    };
    Some((module, segments.collect()))
}
