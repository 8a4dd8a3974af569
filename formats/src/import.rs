//! A profile that grows from a foreign file, within budgets that follow the file's size.

use std::cell::Cell;

use stacktick_profile::query::ProfileBuilder;
use stacktick_profile::{Frame, FrameKind, Function, Id, Location, Marker, Sample, StackNode};

use crate::error::{Error, Result};

const BASE_BUDGET: u64 = 128 << 20;
const BUDGET_PER_STORED_BYTE: u64 = 200;
/// A row, its entry in an interner, and the slack of both.
const ROW_BYTES: usize = 192;
const NODE_BYTES: usize = 40;
/// A step is about one hash look-up. No file that is stored unpacked can use these up.
const BASE_STEPS: u64 = 4 << 20;
const STEPS_PER_STORED_BYTE: u64 = 64;

pub struct Import<'a> {
    pub builder: ProfileBuilder,
    /// How much of the file, as it is stored, has been read.
    stored: &'a Cell<u64>,
    spent: u64,
    steps: u64,
}

impl<'a> Import<'a> {
    pub fn new(stored: &'a Cell<u64>) -> Self {
        Self { builder: ProfileBuilder::default(), stored, spent: 0, steps: 0 }
    }

    /// Accounts for work that takes no memory, such as a line that repeats an earlier one.
    pub fn work(&mut self, steps: usize) -> Result<()> {
        self.steps += steps as u64;
        let budget = BASE_STEPS + STEPS_PER_STORED_BYTE * self.stored.get();
        if self.steps > budget { Err(Error::Bomb) } else { Ok(()) }
    }

    /// Accounts for `bytes` more, and for the stacks and samples that were added meanwhile.
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.spent += bytes as u64;
        let profile = &self.builder.profile;
        let rows = profile.stacks.len() * NODE_BYTES + profile.samples.len() * size_of::<Sample>();
        let budget = BASE_BUDGET + BUDGET_PER_STORED_BYTE * self.stored.get();
        if self.spent + rows as u64 > budget { Err(Error::TooLarge) } else { Ok(()) }
    }

    /// Accounts for a row that holds `text_len` bytes of text.
    pub fn spend_row(&mut self, text_len: usize) -> Result<()> {
        self.spend(ROW_BYTES + 2 * text_len)
    }

    pub fn function(&mut self, function: Function) -> Result<Id<Function>> {
        self.spend_row(function.name.len() + function.file.len() + function.signature.len())?;
        Ok(self.builder.function(function))
    }

    pub fn location(&mut self, location: Location) -> Result<Id<Location>> {
        self.spend_row(size_of_val(&location.frames[..]))?;
        Ok(self.builder.location(location))
    }

    pub fn frame(&mut self, frame: Frame) -> Result<Id<Location>> {
        self.location(Location { frames: vec![frame], ..Location::default() })
    }

    /// A frame that has only a name.
    pub fn named(&mut self, name: &str, kind: FrameKind) -> Result<Frame> {
        let function = self.function(Function { name: name.into(), ..Function::default() })?;
        Ok(Frame::new(function, kind))
    }

    /// A stack of one frame that is not code.
    pub fn root(&mut self, name: &str) -> Id<StackNode> {
        let frame = self.builder.frame(name, "", FrameKind::Marker);
        self.builder.stack([frame]).expect("the stack has a frame")
    }

    pub fn marker(&mut self, marker: Marker) -> Id<StackNode> {
        self.root(marker.name())
    }

    /// `locations` are outermost first. `None` if the stack is empty.
    pub fn extend(
        &mut self,
        caller: Option<Id<StackNode>>,
        locations: impl IntoIterator<Item = Id<Location>>,
    ) -> Result<Option<Id<StackNode>>> {
        locations.into_iter().try_fold(caller, |caller, location| {
            self.spend(0)?;
            Ok(Some(self.builder.call(caller, location)))
        })
    }

    pub fn warn(&mut self, warning: String) {
        self.builder.profile.warnings.push(warning);
    }
}

/// Stands for a frame or a stack of which the file says nothing.
pub const UNKNOWN: &str = "[unknown]";

/// Square brackets hold what is not code. Objective-C's `-[View draw]` does not start with one.
pub fn is_marker(name: &str) -> bool {
    name.starts_with('[') && name.ends_with(']')
}

/// For [`Sample::observations`].
pub fn observations(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
