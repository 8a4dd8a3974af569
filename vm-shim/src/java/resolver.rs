//! Names the frames of all of a JVM's walkers. A sample may outlive a change of walker, so each
//! raw frame goes to the resolver that its own kind names.

use stacktick_profile::recording::StreamWriter;
use stacktick_profile::{Id, Location};
use stacktick_sampler::{Header, RawFrame};
use stacktick_unwind::arch::Skid;
use stacktick_unwind::modules::Module;

use crate::hotspot::resolve::HotSpotResolver;
use crate::jvmti::{self, PortableResolver};
use crate::{Resolver, ThreadDescription};

pub(crate) struct JavaResolver {
    own: Option<HotSpotResolver>,
    portable: PortableResolver,
    /// Which of the two the walker of the moment feeds.
    is_portable: bool,
}

impl JavaResolver {
    pub fn new(is_portable: bool) -> Self {
        let own = super::hotspot().map(|hotspot| hotspot.own_resolver());
        Self { own, portable: PortableResolver::default(), is_portable }
    }

    fn chosen(&self) -> &dyn Resolver {
        match &self.own {
            Some(own) if !self.is_portable => own,
            _ => &self.portable,
        }
    }
}

impl Resolver for JavaResolver {
    fn runtime(&self) -> String {
        self.chosen().runtime()
    }

    fn owns(&self, module: &Module) -> bool {
        super::is_library(module)
    }

    fn begin_drain(&mut self, writer: &mut StreamWriter) {
        self.portable.begin_drain(writer);
        self.own.iter_mut().filter(|_| !self.is_portable).for_each(|own| own.begin_drain(writer));
    }

    fn forget(&mut self) {
        self.portable.forget();
        self.own.iter_mut().for_each(Resolver::forget);
    }

    fn frame(
        &mut self,
        frame: RawFrame,
        sample: &Header,
        writer: &mut StreamWriter,
    ) -> Option<Id<Location>> {
        match jvmti::KINDS.contains(&frame.kind()) {
            true => self.portable.frame(frame, sample, writer),
            false => self.own.as_mut()?.frame(frame, sample, writer),
        }
    }

    fn blame(&mut self, top: RawFrame, skid: Skid) -> RawFrame {
        let own = self.own.as_mut().filter(|_| !jvmti::KINDS.contains(&top.kind()));
        own.map_or(top, |own| own.blame(top, skid))
    }

    fn describe_thread(&mut self, sample: &Header, thread: &mut ThreadDescription) {
        self.portable.describe_thread(sample, thread);
    }
}
