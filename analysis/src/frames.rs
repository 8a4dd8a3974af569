//! A value for each frame of each location, and for each stack.

use stacktick_profile::{Frame, Id, Location, Module, Profile};

pub struct PerFrame<T> {
    /// Where each location's values start, and at last their number.
    starts: Vec<usize>,
    values: Vec<T>,
}

impl<T> PerFrame<T> {
    pub fn new<'a>(
        profile: &'a Profile,
        mut value: impl FnMut(&'a Location, &'a Frame) -> T,
    ) -> Self {
        let (mut starts, mut values) = (vec![0], Vec::new());
        for location in profile.locations.rows() {
            values.extend(location.frames.iter().map(|frame| value(location, frame)));
            starts.push(values.len());
        }
        Self { starts, values }
    }

    /// Outermost first.
    pub fn of(&self, location: Id<Location>) -> &[T] {
        &self.values[self.starts[location.index()]..self.starts[location.index() + 1]]
    }

    /// Those of each location in turn.
    pub fn all(&self) -> &[T] {
        &self.values
    }
}

/// For each stack node, the state after `step` has seen its locations, from the outermost on.
pub fn fold_stacks<State: Copy + Default>(
    profile: &Profile,
    mut step: impl FnMut(State, Id<Location>) -> State,
) -> Vec<State> {
    let mut states: Vec<State> = Vec::with_capacity(profile.stacks.len());
    for node in profile.stacks.rows() {
        let above = node.caller.map(|caller| states[caller.index()]).unwrap_or_default();
        states.push(step(above, node.location));
    }
    states
}

pub(crate) fn module_of<'a>(profile: &'a Profile, location: &Location) -> Option<&'a Module> {
    location.address.map(|address| &profile.modules[address.module])
}
