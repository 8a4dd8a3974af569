//! Finds virtual threads in the sets that the JDK keeps for its own thread dumps: one for each executor,
//! one for the threads that have none, and one for each structured scope.
//!
//! Each set is a `ConcurrentHashMap`, and a share of the threads is a share of its bins.

use stacktick_events::onlooker::{Share, Survey, Unsurveyed};
use stacktick_sys::memory::read;
use stacktick_sys::time::random_below;
use stacktick_sys::with_std::*;

use super::classes::Classes;
use super::java_threads;
use crate::jvm::hotspot::views::fields::Field;
use crate::jvm::hotspot::views::heap::{Heap, Object};

/// A set with no more bins is always read whole.
const FEW_BINS: usize = 64;
/// About a cache line, which is also one unit of work.
const BLOCK: usize = 16;
/// They bound what damaged or changing memory can cost.
const LONGEST_BIN: usize = 1024;
const DEEPEST_NESTING: u32 = 32;
/// In place of the hash of a bin's first node.
const MOVED: i32 = -1;
const TREE: i32 = -2;

const CONTAINERS: [(&str, Field); 2] = [
    ("java/util/concurrent/ThreadPerTaskExecutor", Field::ExecutorsThreads),
    ("jdk/internal/vm/SharedThreadContainer", Field::SharedThreads),
];
const FLOCKS_CONTAINER: &str = "jdk/internal/misc/ThreadFlock$ThreadContainerImpl";

/// How a set is to be read, and for how many sets it stands.
#[derive(Clone, Copy)]
enum Reach {
    /// Every look comes to it, and takes the survey's share.
    Always,
    Sometimes {
        crowd: u64,
        depth: u32,
    },
}

struct Search<'a> {
    heap: &'a Heap,
    classes: &'a Classes,
    survey: &'a Survey,
    found: Vec<(Object, u64)>,
    work: u64,
}

/// The threads of a share, each with how many it stands for, and the work that it took.
pub fn virtual_threads(
    heap: &Heap,
    classes: &Classes,
    survey: &Survey,
) -> Result<(Vec<(Object, u64)>, u64), Unsurveyed> {
    let mut search = Search { heap, classes, survey, found: Vec::new(), work: 0 };
    search.threads(classes.tracking_root.and_then(|set| set.object(heap)), Reach::Always);
    if let Some(bins) = classes.registry.and_then(|set| search.bins(set.object(heap)?)) {
        let has_few = bins.count <= FEW_BINS;
        let (share, reach) = match has_few {
            true => (Share::ALL, Reach::Always),
            false => (survey.share, Reach::Sometimes { crowd: survey.share.count, depth: 0 }),
        };
        let (before, references) = (search.work, search.keys(bins, share));
        search.work = if has_few { before } else { search.work };
        references
            .into_iter()
            .for_each(|it| _ = search.container(search.field(it, Field::Referent), reach));
    }
    if let Some(class) = classes.virtual_thread.filter(|_| classes.has_flocks) {
        for thread in java_threads::all(class.0).filter_map(|it| it.object_in(heap).ok()?) {
            search.scopes(thread, Reach::Always);
        }
    }
    (search.work <= survey.most_work)
        .then_some((search.found, search.work))
        .ok_or(Unsurveyed::TooMany)
}

#[derive(Clone, Copy)]
struct Bins {
    start: usize,
    count: usize,
}

/// A thread's hash is its id, so neighbours are alike, and a table is full at one end. This order of
/// its blocks takes in each once, and any run of it is spread evenly over the whole.
fn scattered(index: usize, bins: usize) -> usize {
    const GOLDEN: f64 = 0.618_033_988_75;
    let step = ((bins / BLOCK) as f64 * GOLDEN) as usize | 1;
    ((index / BLOCK).wrapping_mul(step).wrapping_mul(BLOCK) | (index % BLOCK)) % bins
}

impl Search<'_> {
    fn field(&self, object: Object, field: Field) -> Option<Object> {
        self.heap.field(object, field).ok()?
    }

    fn table(&self, array: Object) -> Option<Bins> {
        let (start, count) = self.heap.references(array)?;
        count.is_power_of_two().then_some(Bins { start, count })
    }

    fn bins(&self, set: Object) -> Option<Bins> {
        self.table(self.field(self.field(set, Field::SetsMap)?, Field::MapsTable)?)
    }

    fn keys(&mut self, bins: Bins, share: Share) -> Vec<Object> {
        let edge =
            |fraction: u64| ((u128::from(fraction) * bins.count as u128) >> u32::BITS) as usize;
        let indexes = edge(share.start.into())..edge(u64::from(share.start) + share.length());
        self.work += (indexes.len() / BLOCK) as u64;
        let mut keys = Vec::new();
        for index in indexes {
            if self.work + keys.len() as u64 > self.survey.most_work {
                break;
            }
            self.bin(bins, scattered(index, bins.count), &mut keys);
        }
        self.work += keys.len() as u64;
        keys
    }

    fn bin(&self, bins: Bins, index: usize, keys: &mut Vec<Object>) -> Option<()> {
        let head = self.heap.reference(bins.start + index * self.heap.reference_size()).ok()??;
        let first = match read(head.place_of(Field::NodesHash)?)? {
            MOVED => {
                let larger = self.table(self.field(head, Field::NextTable)?)?;
                for index in [index, index + bins.count]
                    .into_iter()
                    .filter(|_| larger.count == 2 * bins.count)
                {
                    self.bin(larger, index, keys);
                }
                return Some(());
            }
            TREE => self.field(head, Field::TreesFirst)?,
            _ => head,
        };
        let nodes = std::iter::successors(Some(first), |&node| self.field(node, Field::NextNode));
        keys.extend(nodes.take(LONGEST_BIN).filter_map(|node| self.field(node, Field::NodesKey)));
        Some(())
    }

    fn container(&mut self, container: Option<Object>, reach: Reach) -> Option<()> {
        let (container, class) = (container?, container?.class()?);
        let set = match CONTAINERS.iter().find(|known| class.ancestor(known.0).is_some()) {
            Some(&(_, field)) => self.field(container, field),
            None if class.is_named(FLOCKS_CONTAINER) => {
                self.field(self.field(container, Field::Flock)?, Field::FlocksThreads)
            }
            None => None,
        };
        self.threads(set, reach)
    }

    /// The sets of the structured scopes that a thread has opened.
    fn scopes(&mut self, thread: Object, reach: Reach) {
        let mut scope = self.field(thread, Field::NewestScope);
        for _ in 0..DEEPEST_NESTING {
            let Some(current) = scope else { return };
            self.container(
                scope.filter(|it| it.class().is_some_and(|it| it.is_named(FLOCKS_CONTAINER))),
                reach,
            );
            scope = self.field(current, Field::OlderScope);
        }
    }

    fn threads(&mut self, set: Option<Object>, reach: Reach) -> Option<()> {
        let bins = self.bins(set?)?;
        let (share, crowd, depth) = match reach {
            Reach::Always => (self.survey.share, 1, 0),
            Reach::Sometimes { crowd, depth } if self.survey.is_exhaustive => {
                (Share::ALL, crowd, depth)
            }
            Reach::Sometimes { crowd, depth } => {
                let (start, count) =
                    (random_below(1 << u32::BITS) as u32, bins.count.div_ceil(FEW_BINS));
                (Share { start, count: count as u64 }, crowd, depth)
            }
        };
        let crowd = crowd.saturating_mul(share.count);
        for thread in self.keys(bins, share) {
            if thread.class().map(|class| class.1)
                == self.classes.virtual_thread.map(|class| class.1)
            {
                self.found.push((thread, crowd));
                if self.classes.has_flocks && depth < DEEPEST_NESTING {
                    self.scopes(thread, Reach::Sometimes { crowd, depth: depth + 1 });
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scattered_order_has_each_bin_once_and_any_tenth_of_it_is_spread_out() {
        for bins in [2, 16, 64, 1 << 14] {
            let mut order = Vec::from_iter((0..bins).map(|index| scattered(index, bins)));
            for tenth in order.chunks_exact(1638) {
                assert!((750..890).contains(&tenth.iter().filter(|&&bin| bin < bins / 2).count()));
            }
            order.sort_unstable();
            assert!(order.into_iter().eq(0..bins));
        }
    }
}
