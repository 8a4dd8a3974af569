//! Names the frames of all of a JVM's walkers. A sample may outlive a change of walker, so each
//! raw frame goes to the resolver that its own kind names.

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, Location};
use stacktick_sampler::{Header, RawFrame};
use stacktick_sys::with_std::*;
use stacktick_unwind::arch::Skid;
use stacktick_unwind::modules::Module;

use super::choice::Way;
use super::hotspot::{self, HotSpot, HotSpotResolver};
use super::jvmti::{self, PortableResolver};
use super::names;
use super::state::Jvm;
use crate::{Resolver, ThreadDescription, Vm};

struct JavaResolver {
    jvm: &'static Jvm,
    own: Option<HotSpotResolver>,
    portable: PortableResolver,
}

impl Vm for Jvm {
    fn resolver(&'static self) -> Box<dyn Resolver> {
        let own = self.hotspot.as_ref().ok().map(HotSpot::resolver);
        let portable = PortableResolver::new(&self.portable, &self.helper, &self.jvmti);
        Box::new(JavaResolver { jvm: self, own, portable })
    }
}

impl Resolver for JavaResolver {
    fn runtime(&self) -> String {
        let walker = match (self.jvm.uses(Way::Vm), self.jvm.uses(Way::Asgct)) {
            (true, _) => "vm",
            (_, true) => "asgct",
            _ => "jvmti (safepoint-biased)",
        };
        format!("{}, walker {walker}", self.jvm.describe())
    }

    fn owns(&self, module: &Module) -> bool {
        module.range().contains(&self.jvm.address)
    }

    fn begin_drain(&mut self, _: &mut StreamWriter) {
        self.portable.begin_drain();
        self.own.iter_mut().for_each(HotSpotResolver::begin_drain);
    }

    fn epoch(&self, sample: &Header) -> Option<u64> {
        self.own.as_ref().filter(|_| self.jvm.uses(Way::Vm))?.epoch(sample)
    }

    fn forget(&mut self) {
        self.portable.forget();
        self.own.iter_mut().for_each(HotSpotResolver::forget);
    }

    fn frame(
        &mut self,
        frame: RawFrame,
        sample: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        match jvmti::KINDS.contains(&frame.kind()) {
            true => Some(self.portable.frame(frame, writer)),
            false => self.own.as_mut()?.frame(frame, sample, writer),
        }
    }

    /// It leaves out the VM's way to the probe, which is the same for every sample.
    fn class<'a>(&self, signature: &[u8], callers: &'a [RawFrame]) -> (String, &'a [RawFrame]) {
        let is_java =
            |&frame: &RawFrame| jvmti::KINDS.contains(&frame.kind()) || hotspot::is_method(frame);
        (names::class_name(signature), &callers[callers.iter().position(is_java).unwrap_or(0)..])
    }

    fn lacks_root(&mut self, frames: &[RawFrame], tid: u32, writer: &mut StreamWriter) -> bool {
        self.portable.lacks_root(frames, tid, writer)
    }

    fn blame(&mut self, top: RawFrame, skid: Skid) -> RawFrame {
        let own = self.own.as_mut().filter(|_| !jvmti::KINDS.contains(&top.kind()));
        own.map_or(top, |own| own.blame(top, skid))
    }

    fn keep_code(&mut self, top: RawFrame, sample: &Header, writer: &mut StreamWriter) {
        if let Some(own) = self.own.as_mut().filter(|_| !jvmti::KINDS.contains(&top.kind())) {
            own.keep_code(top, sample, writer);
        }
    }

    fn describe_thread(&mut self, sample: &Header, thread: &mut ThreadDescription) {
        match &self.jvm.hotspot {
            Ok(hotspot) => hotspot.threads.describe(sample, thread),
            Err(_) => {
                let name = self.jvm.portable.threads.name(sample.vm_thread as usize, sample.tid);
                thread.name = name.unwrap_or(std::mem::take(&mut thread.name));
                thread.role = names::role_of(&thread.name);
            }
        }
    }
}
