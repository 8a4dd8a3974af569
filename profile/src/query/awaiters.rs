//! Choosing between the two stacks that a sample of async code holds. Outermost first, it is
//! recorded as `event loop, [awaiters], awaiting, [async gap], running`.

use std::borrow::Cow;

use crate::{FrameKind, Id, Location, Marker, Profile, Sample, StackNode, Table};

/// What has become of the path up to a node.
#[derive(Clone, Copy, Default)]
struct Path {
    kept: Option<Id<StackNode>>,
    is_in_chain: bool,
    /// What a gap leads back to if the start of its chain is missing.
    truncated: Option<Id<StackNode>>,
}

/// Moves the samples' stacks to the table that it returns, in which equal paths may be apart.
pub(super) fn choose<'a>(
    profile: &'a Profile,
    samples: &mut [Sample],
    machine_stacks: bool,
) -> Cow<'a, Table<StackNode>> {
    let marks: Vec<_> = profile.locations.rows().iter().map(|at| mark(profile, at)).collect();
    if !marks.iter().flatten().any(|marker| marker.is_of_awaiters()) {
        return Cow::Borrowed(&profile.stacks);
    }
    let mut nodes = Table::default();
    let mut paths: Vec<Path> = Vec::with_capacity(profile.stacks.len());
    for &StackNode { caller, location } in profile.stacks.rows() {
        let above = caller.map(|caller| paths[caller.index()]).unwrap_or_default();
        let mut keep = || Some(nodes.push(StackNode { caller: above.kept, location }));
        paths.push(match (marks[location.index()], machine_stacks) {
            (Some(Marker::Awaiters), false) => Path::default(),
            (Some(Marker::Awaiters), true) => Path { is_in_chain: true, ..above },
            // Nobody waits, so the running frames start at the root, as awaiting ones would.
            (Some(Marker::AsyncGap), false) if above.kept.is_none() => above,
            (Some(Marker::AsyncGap), true) => {
                let kept = if above.is_in_chain { above.kept } else { above.truncated };
                Path { kept, ..Path::default() }
            }
            (Some(Marker::Truncated), _) => {
                let kept = keep();
                Path { kept, truncated: kept, is_in_chain: false }
            }
            _ if above.is_in_chain => above,
            _ => Path { kept: keep(), ..above },
        });
    }
    for sample in samples {
        // A stack with nothing left keeps its innermost location, so that no sample is lost.
        let alone = StackNode { caller: None, ..profile.stacks[sample.stack] };
        sample.stack = paths[sample.stack.index()].kept.unwrap_or_else(|| nodes.push(alone));
    }
    Cow::Owned(nodes)
}

fn mark(profile: &Profile, location: &Location) -> Option<Marker> {
    let frame = location.frames.first().filter(|frame| frame.kind == FrameKind::Marker)?;
    let name = &profile.functions[frame.function].name;
    [Marker::Awaiters, Marker::AsyncGap, Marker::Truncated].into_iter().find(|m| m.name() == name)
}

#[cfg(test)]
mod tests {
    use crate::query::{ProfileBuilder, Selection};

    const RECORDED: &str = "start;loop;[awaiters];[awaiters cut];main;load;[async gap];parse;scan";

    fn shown(recorded: &str, selection: Selection) -> Option<String> {
        let mut builder = ProfileBuilder::default();
        builder.add(&recorded.split(';').collect::<Vec<_>>(), 1);
        let profile = selection.apply(&builder.profile).ok()?;
        let frames = profile.walk(profile.samples[0].stack).map(|at| at.frames[0].function);
        let mut names: Vec<_> = frames.map(|id| profile.functions[id].name.as_str()).collect();
        names.reverse();
        Some(names.join(";"))
    }

    fn machine() -> Selection {
        Selection { machine_stacks: true, ..Selection::default() }
    }

    #[test]
    fn awaiting_frames_stand_where_the_event_loop_was() {
        let once = shown(RECORDED, Selection::default()).unwrap();
        assert_eq!(once, "[awaiters cut];main;load;[async gap];parse;scan");
        assert_eq!(shown(&once, Selection::default()).unwrap(), once);
    }

    #[test]
    fn there_is_no_gap_where_nobody_waits() {
        let recorded = "loop;[awaiters];[async gap];main;scan";
        assert_eq!(shown(recorded, Selection::default()).unwrap(), "main;scan");
    }

    #[test]
    fn the_machine_stack_has_no_awaiting_frame_even_where_a_marker_is_missing() {
        for (recorded, expected) in [
            (RECORDED, "start;loop;parse;scan"),
            ("a;[awaiters];x;[async gap];b;[awaiters];y;[async gap];c", "a;b;c"),
            ("loop;[awaiters];main;[truncated];scan", "loop;[truncated];scan"),
            ("loop;[truncated];load;[async gap];scan", "loop;[truncated];scan"),
            ("main;load;[async gap];scan", "scan"),
            ("[awaiters]", "[awaiters]"),
        ] {
            assert_eq!(shown(recorded, machine()).unwrap(), expected);
        }
    }

    #[test]
    fn filters_see_only_the_frames_that_are_shown() {
        let finds = |wanted: &'static str, selection| {
            let include = Some(Box::new(move |name: &str| name == wanted) as _);
            shown(RECORDED, Selection { include, ..selection }).is_some()
        };
        assert!(finds("load", Selection::default()) && !finds("loop", Selection::default()));
        assert!(finds("loop", machine()) && !finds("load", machine()));
    }
}
