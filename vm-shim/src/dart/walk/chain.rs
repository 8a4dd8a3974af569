//! From one awaiter to the next, by the rules of the VM's own stack traces.

use stacktick_sampler::RawFrame;

use super::function::Closure;
use super::heap::{BuiltIn, Heap};
use super::library::Async;
use super::object::Object;
use super::suspended::Suspended;
use super::{places, snapshot};
use crate::awaiters::Link;
use crate::dart::NAMELESS;

/// The states of a listener that completes its own future: `then`, `catchError`, `then` with
/// `onError`, `whenComplete` and `await`.
const PASSES_RESULT_ON: [usize; 5] = [1, 2, 3, 8, 19];
const THEN: usize = 1;

const SUBSCRIPTION_MASK: usize = 3;
const SUBSCRIBED: usize = 1;
const ADDING_STREAM: usize = 8;

const BOOL_VALUE: usize = 8;
const MOST_LINKED_CLOSURES: usize = 32;

/// A callback that will be called, and the object that leads on to whoever waits for that.
#[derive(Clone, Copy, Default)]
pub struct Awaiter {
    pub callback: Option<Closure>,
    pub next: Option<Object>,
}

pub struct Chain<'a> {
    heap: &'a Heap,
    current: Awaiter,
}

impl<'a> Chain<'a> {
    /// The first frame is that of `start`'s callback, if it has one.
    pub fn new(heap: &'a Heap, start: Awaiter) -> Self {
        Self { heap, current: start }
    }

    pub fn link(&mut self) -> Link {
        if let Some(callback) = self.current.callback.take() {
            return self.frame(callback).map_or(Link::Skip, Link::Frame);
        }
        let Some(next) = self.current.next else { return Link::End };
        let Some(awaiter) = self.heap.awaiter_of(next) else { return Link::Cut };
        self.current = awaiter;
        Link::Skip
    }

    /// A function that has been resumed already has none.
    fn frame(&self, callback: Closure) -> Option<RawFrame> {
        let heap = self.heap;
        let frame = match self.current.next.and_then(|next| Suspended::new(heap, next)) {
            Some(state) => {
                let address = state.return_address()? - 1;
                match heap.is_precompiled {
                    true => Some(snapshot::frame(address)),
                    false => {
                        state.code().map(|it| places::in_code(heap, it, it.offset_of(address)))
                    }
                }
            }
            None if heap.is_precompiled => callback.function.entry_point().map(snapshot::frame),
            None => Some(places::declaration(heap, callback.function)),
        };
        Some(frame.unwrap_or(RawFrame::new(NAMELESS, 0, 0)))
    }
}

/// Each of these gives `None` if it cannot read an object, and an empty awaiter if nobody waits.
impl Heap {
    fn awaiter_of(&self, object: Object) -> Option<Awaiter> {
        let next = match (Suspended::new(self, object), self.view(object)?) {
            (Some(state), _) => Some(state.outcome()?),
            (_, Async::Completer { future }) => Some(future),
            (_, Async::Generator { controller, .. }) => Some(controller),
            (_, Async::Future { listeners: Some(first) }) => return self.listener(first),
            (_, Async::Controller { is_sync: true, state, data })
                if state & SUBSCRIPTION_MASK == SUBSCRIBED =>
            {
                return self.subscriber(state, data).and_then(|it| self.along_links(it));
            }
            _ => None,
        };
        Some(Awaiter { callback: None, next })
    }

    pub fn listener(&self, listener: Object) -> Option<Awaiter> {
        let Async::Listener { state, callback, result } = self.view(listener)? else {
            return Some(Awaiter::default());
        };
        let next = PASSES_RESULT_ON.contains(&state).then_some(result);
        self.along_links(Awaiter { callback: Closure::new(callback), next })
    }

    /// A callback that names its awaiter overrides `next`. If that is a closure, it takes over.
    fn along_links(&self, mut awaiter: Awaiter) -> Option<Awaiter> {
        for _ in 0..MOST_LINKED_CLOSURES {
            let Some(linked) = awaiter.callback.and_then(|it| it.awaiter(self)) else {
                return Some(awaiter);
            };
            match Closure::new(linked) {
                Some(closure) => awaiter.callback = Some(closure),
                None if linked.is(BuiltIn::Null) => return Some(awaiter),
                None => return Some(Awaiter { next: Some(linked), ..awaiter }),
            }
        }
        None
    }

    fn subscriber(&self, state: usize, data: Object) -> Option<Awaiter> {
        let subscription = match self.view(data)? {
            Async::AddedStream { subscription, .. } if state & ADDING_STREAM != 0 => subscription,
            _ => data,
        };
        let Async::Subscription { on_data, on_error, on_done } = self.view(subscription)? else {
            return Some(Awaiter::default());
        };
        let on_data = Closure::new(on_data)?;
        match on_data.receiver(self).and_then(|receiver| self.view(receiver)) {
            // `await for`. Once it has a value, the field holds that instead of a future.
            Some(Async::Iterator { data, has_value }) => {
                let is_waiting = has_value.raw::<u8>(BOOL_VALUE)? == 0;
                return Some(Awaiter { callback: None, next: data.filter(|_| is_waiting) });
            }
            Some(Async::Controller { state, data, .. }) if state & ADDING_STREAM != 0 => {
                if let Some(body) = self.generator_yielding_all(data) {
                    return Some(Awaiter { callback: Some(body), next: None });
                }
            }
            _ => {}
        }
        self.by_sibling(on_data, [on_error, on_done])
    }

    /// The body of the generator whose `yield*` is adding a stream.
    fn generator_yielding_all(&self, added: Object) -> Option<Closure> {
        let Async::AddedStream { done, .. } = self.view(added)? else { return None };
        let Async::Future { listeners } = self.view(done)? else { return None };
        let Async::Listener { state: THEN, .. } = self.view(listeners?)? else { return None };
        let Async::Generator { body, .. } = self.view(self.listener(listeners?)?.next?)? else {
            return None;
        };
        Closure::new(body)
    }

    /// Where `onData` names no awaiter, as in `Stream.toList`, `onError` or `onDone` may.
    fn by_sibling(&self, on_data: Closure, siblings: [Object; 2]) -> Option<Awaiter> {
        let plain = Awaiter { callback: Some(on_data), next: None };
        let has_link = |closure: &Closure| closure.function.awaiter_link().is_some();
        let sibling = siblings.into_iter().filter_map(Closure::new).find(has_link);
        let Some(sibling) = sibling.filter(|_| !has_link(&on_data)) else { return Some(plain) };
        let linked = self.along_links(Awaiter { callback: Some(sibling), next: None })?;
        Some(match linked.next.and_then(|next| self.view(next)) {
            Some(Async::Generator { .. } | Async::Controller { is_sync: true, .. }) => linked,
            _ => Awaiter { next: linked.next, ..plain },
        })
    }
}
