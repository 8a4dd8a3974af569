use std::process::Command;

use stacktick_testkit::{repository, run};

use crate::Built;
use crate::common::Recorded;

fn lua() -> Built {
    let flags = ["-I/usr/include/lua5.4", "-l:liblua5.4.a", "-lm"];
    Built::new(&repository().join("examples/lua/profiled_lua.c"), &flags)
}

fn script(lua: &Built, text: &str) -> Command {
    let path = lua.folder.path().join("test.lua");
    std::fs::write(&path, text).unwrap();
    let mut command = Command::new(&lua.path);
    command.arg(path);
    command
}

fn has_in_order(frames: &[String], path: &[&str]) -> bool {
    let mut frames = frames.iter();
    path.iter().all(|wanted| frames.any(|frame| frame.starts_with(wanted)))
}

#[test]
fn lua_and_c_frames_alternate_in_one_stack_with_their_lines() {
    let lua = lua();
    let mut command = Command::new(&lua.path);
    command.arg(repository().join("examples/lua/sorting.lua"));
    let recorded = Recorded::new(&["--interval", "4ms"], &command);
    let all = recorded.stacks(&["--lines"]);
    let repeating = all.through(&["str_rep"]);
    assert!(repeating.share_of(&all) > 0.3, "{all}");
    let path = [
        "main",
        "luaV_execute",
        "sorting.lua:0 (sorting.lua:13)",
        "sorting.lua:6 (sorting.lua:9)",
        "auxsort",
        "luaV_execute",
        "sorting.lua:2 (sorting.lua:3)",
        "str_rep",
    ];
    repeating.assert_most(1.0, |frames| has_in_order(frames, &path));
    assert!(recorded.profile().processes.rows()[0].runtime.starts_with("Lua 5.4"));
}

#[test]
fn a_lua_stack_past_the_limit_keeps_its_top_and_says_that_it_is_cut() {
    let lua = lua();
    let text = "local function leaf() while os.clock() < 0.5 do for _ = 1, 1e5 do end end end
        local function down(n) if n == 0 then leaf() else down(n - 1) end return n end
        down(5000)";
    let stacks = Recorded::new(&[], &script(&lua, text)).stacks(&[]);
    let path = ["main", "luaV_execute", "[truncated]", "test.lua:2", "test.lua:1"];
    stacks.assert_most(0.9, |frames| has_in_order(frames, &path));
}

#[test]
fn lua_survives_errors_coroutines_and_collected_functions_with_and_without_the_agent() {
    let lua = lua();
    let text = "local function grow(n) return n > 0 and 1 + grow(n - 1) or error('deep') end
        while os.clock() < 0.7 do
          assert(not pcall(grow, 300))
          coroutine.wrap(function() pcall(grow, 50) end)()
          load('local t = {} for i = 1, 500 do t[i] = {} end')()
        end";
    run(&mut script(&lua, text));
    let stacks = Recorded::new(&["--interval", "1ms"], &script(&lua, text)).stacks(&[]);
    assert!(stacks.through(&["test.lua:0", "[string]:0"]).weight() > 0, "{stacks}");
    stacks.assert_most(0.85, |frames| has_in_order(frames, &["main", "test.lua:0"]));
}
