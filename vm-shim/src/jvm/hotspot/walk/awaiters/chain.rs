//! One step along a chain of Kotlin continuations, or of futures.

use super::shapes::{Kind, Shaped};
use crate::awaiters::Link;
use crate::jvm::hotspot::views::frames::{JavaFrame, Verb};
use crate::jvm::hotspot::views::heap::{Heap, Moving};

/// How far we look down a list of a job's nodes or a future's dependents, from its newest.
const LONGEST_SEARCH: usize = 64;
/// Kotlin sets it in a label while the function is being resumed.
const RESUMING: u32 = 1 << 31;

pub struct Chain<'a> {
    heap: &'a Heap,
    next: Option<Shaped>,
    /// Since the last frame, a list could not be searched to its end.
    may_miss_waiter: bool,
    /// It has no dispatcher and ends in the program's own continuation, as a generator does. Such a
    /// coroutine runs for whoever resumes it, whom the machine stack shows.
    pub is_hand_driven: bool,
}

struct Stage {
    future: Shaped,
    function: Option<(Shaped, Verb)>,
}

impl<'a> Chain<'a> {
    pub fn new(heap: &'a Heap, first: Shaped) -> Self {
        Self { heap, next: Some(first), may_miss_waiter: false, is_hand_driven: false }
    }

    pub fn step(&mut self) -> Result<Link, Moving> {
        let Some(object) = self.next.take() else {
            return Ok(if self.may_miss_waiter { Link::Cut } else { Link::End });
        };
        let mut frame = None;
        self.next = match object.kind {
            Kind::Suspended => {
                let label = object.number(1).map(|label| label & !RESUMING);
                frame = label.map(|label| JavaFrame::Suspended { waiter: object.waiter(), label });
                let completion = object.link(self.heap, 0)?;
                self.is_hand_driven = completion.is_some_and(|it| it.kind == Kind::Unknown)
                    && object.link(self.heap, 2)?.is_some_and(|it| it.kind == Kind::EmptyContext);
                completion
            }
            Kind::Relay => object.link(self.heap, 0)?,
            Kind::Main => None,
            Kind::Job => match self.joiner(object)? {
                Some(continuation) => Some(continuation),
                None => self.parent(object)?,
            },
            Kind::Future => self.stage_after(object)?.map(|Stage { future, function }| {
                frame = function.map(|(to, verb)| JavaFrame::Stage { waiter: to.waiter(), verb });
                future
            }),
            _ => return Ok(Link::Cut),
        };
        self.may_miss_waiter &= frame.is_none();
        Ok(frame.map_or(Link::Skip, |frame| Link::Frame(frame.into())))
    }

    /// The continuation that is in the job's `await` or `join`. The state is a node, or a ring of
    /// them, which it wraps once the job is finishing.
    fn joiner(&mut self, job: Shaped) -> Result<Option<Shaped>, Moving> {
        let mut next = job.link(self.heap, 0)?;
        let mut first = None;
        for _ in 0..LONGEST_SEARCH {
            let Some(node) = next.filter(|node| Some(node.address) != first) else {
                return Ok(None);
            };
            match node.kind {
                Kind::WaitingNode => return node.link(self.heap, 1),
                Kind::Node | Kind::ChildNode => first = first.or(Some(node.address)),
                Kind::Relay => {}
                Kind::NoNodes => return Ok(None),
                _ => break,
            }
            next = node.link(self.heap, 0)?;
        }
        self.may_miss_waiter = true;
        Ok(None)
    }

    /// A job does not complete before its children.
    fn parent(&self, job: Shaped) -> Result<Option<Shaped>, Moving> {
        let node = job.link(self.heap, 1)?.filter(|node| node.kind == Kind::ChildNode);
        node.map_or(Ok(None), |node| node.link(self.heap, 1))
    }

    /// The oldest stage that still waits. What the JDK adds to cancel a timeout comes last.
    fn stage_after(&mut self, future: Shaped) -> Result<Option<Stage>, Moving> {
        if future.link(self.heap, 0)?.is_some() {
            return Ok(None);
        }
        let (mut next, mut found) = (future.link(self.heap, 1)?, None);
        for _ in 0..LONGEST_SEARCH {
            let Some(node) = next else { break };
            let dependent = if node.kind == Kind::Twin { node.link(self.heap, 1)? } else { next };
            match dependent.map(|dependent| self.stage(dependent)).transpose()?.flatten() {
                Some(stage) if stage.function.is_some_and(|function| is_the_jdks(function.0)) => {
                    found = found.or(Some(Stage { function: None, ..stage }));
                }
                stage => found = stage.or(found),
            }
            next = node.link(self.heap, 0)?;
        }
        self.may_miss_waiter |= found.is_none() && next.is_some();
        Ok(found)
    }

    fn stage(&self, dependent: Shaped) -> Result<Option<Stage>, Moving> {
        let Kind::Dependent(verb) = dependent.kind else { return Err(Moving) };
        let Some(future) = dependent.link(self.heap, 1)? else { return Ok(None) };
        let function = dependent.link(self.heap, 2)?.map(|function| (function, verb));
        let is_pending = future.link(self.heap, 0)?.is_none();
        Ok(is_pending.then_some(Stage { future, function }))
    }
}

fn is_the_jdks(function: Shaped) -> bool {
    function.class.name().is_some_and(|name| name.starts_with(b"java/util/concurrent/"))
}
