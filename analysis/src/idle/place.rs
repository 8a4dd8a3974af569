//! Where in the program a thread waits.

use stacktick_profile::Profile;

use super::waits::Wait;
use crate::frames::fold_stacks;
use crate::names::short_name;
use crate::own::{Origin, origins};

/// Words in the names that people give to a function which fetches the next task.
const ASKS_FOR_WORK: [&str; 9] = [
    "_take_",
    "_pop_",
    "_dequeue_",
    "_idle_",
    "_next_task_",
    "_next_job_",
    "_get_task_",
    "_get_job_",
    "_for_work_",
];
/// Parts of the names of closures, which only lead to a thread's real first function.
const ANONYMOUS: [&str; 4] = ["lambda", "closure", "operator()", ".func"];

/// These run the program's own code, whose functions have no frames.
const INTERPRETERS: [&str; 5] = [
    "_PyEval_EvalFrameDefault",
    "vm_exec_core",
    "execute_ex",
    "Perl_runops_standard",
    "luaV_execute",
];

#[derive(Clone, Copy, Default)]
pub struct Place {
    /// By the outermost function below the program's own that tells: a socket read may use `poll`.
    pub wait: Option<Wait>,
    /// Whether the program's own code is on the stack, and how many of those frames have names.
    pub has_own_code: bool,
    pub depth: u8,
    /// By the name of the innermost of them.
    pub asks_for_work: bool,
}

/// One for each stack node.
pub fn places(profile: &Profile) -> Vec<Place> {
    let origins = origins(profile);
    let mut waits = vec![None; profile.functions.len()];
    let mut own_names = vec![None; profile.functions.len()];
    fold_stacks(profile, |mut place: Place, location| {
        for (frame, &origin) in profile.locations[location].frames.iter().zip(origins.of(location))
        {
            let (function, name) =
                (frame.function.index(), &profile.functions[frame.function].name);
            if INTERPRETERS.contains(&name.as_str()) {
                // How deep it is cannot be told, so it is neither a thread's loop nor a request.
                place = Place { has_own_code: true, depth: 2, ..Place::default() };
                continue;
            }
            if origin == Origin::Program {
                let (is_anonymous, asks) =
                    *own_names[function].get_or_insert_with(|| read_own(name));
                place = Place {
                    wait: None,
                    has_own_code: true,
                    depth: place.depth.saturating_add(u8::from(!is_anonymous)),
                    asks_for_work: asks,
                };
                continue;
            }
            let wait = *waits[function].get_or_insert_with(|| Wait::in_function(name));
            // A loop that waits for tasks also runs them.
            place.wait = if name.ends_with(".run") { wait } else { place.wait.or(wait) };
        }
        place
    })
}

/// Whether a function is anonymous, and whether it asks for work.
fn read_own(name: &str) -> (bool, bool) {
    let short = short_name(name);
    let method = short.rsplit(['.', ':']).next().unwrap_or(name);
    let mut snake_case = String::from("_");
    for character in method.chars() {
        if character.is_uppercase() && !snake_case.ends_with('_') {
            snake_case.push('_');
        }
        snake_case.extend(character.to_lowercase());
    }
    snake_case.push('_');
    let has = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
    (has(name, &ANONYMOUS), has(&snake_case, &ASKS_FOR_WORK))
}
