//! The stacks of a process in which a thread has taken a deadly signal, and waits for us to look.

use framehop::UnwindRegsNative;
use tracewell_journal::Alarm;

use super::space::word;
use super::threads::Threads;
use super::{Binaries, Frame, Native, Sampler, StackTrace, Way, refusal};
use crate::Sampling;
use crate::doors::is_probe;

/// The alarm that lies at `address`, if it can be read and is that of a thread of this process.
pub fn read_alarm(pid: u32, address: u64) -> Option<Alarm> {
    let [tid, signal, address, registers @ ..] = words::<7>(pid, address)?;
    let mut threads = Threads::new(pid);
    threads.list();
    // In another pid namespace, the probe knows our id only for its main thread.
    let outer = match tid == u64::from(pid) {
        true => Some(tid),
        false => threads.by_inner_id().get(&(tid as u32)).map(|&tid| u64::from(tid)),
    };
    Some(Alarm { tid: outer.or((signal == 0).then_some(tid))?, signal, address, registers })
}

fn words<const N: usize>(pid: u32, address: u64) -> Option<[u64; N]> {
    let mut bytes = vec![0; 8 * N];
    (refusal::read(pid, address, &mut bytes) == Ok(bytes.len()))
        .then(|| std::array::from_fn(|at| word(&bytes, 8 * at as u64).unwrap_or(0)))
}

fn start([pc, sp, fp, _link]: [u64; 4]) -> (u64, UnwindRegsNative) {
    #[cfg(target_arch = "x86_64")]
    return (pc, UnwindRegsNative::new(pc, sp, fp));
    #[cfg(target_arch = "aarch64")]
    return (pc, UnwindRegsNative::new(_link, sp, fp));
}

/// A program's handler may end it with a second signal. This is the fault that such a handler was called for.
/// The kernel has put its registers on the stack, just above the handler's return address.
fn first_fault(pid: u32, alarm: &Alarm, addresses: &[u64]) -> Option<Alarm> {
    const SIGRETURN: u64 = 0x0f00_0000_0fc0_c748;
    const PAGE_FAULT: u64 = 14;
    const HANDLER_BYTES: usize = 128 << 10;
    let mut returns = addresses.iter().skip(1).map(|address| address + 1);
    let trampoline =
        returns.find(|&at| cfg!(target_arch = "x86_64") && words(pid, at) == Some([SIGRETURN]))?;
    let (sp, mut stack) = (alarm.registers[1] & !7, vec![0; HANDLER_BYTES]);
    refusal::read(pid, sp, &mut stack).ok()?;
    // A `sigaction` among the handler's variables holds that address too.
    (0..HANDLER_BYTES as u64).step_by(8).filter(|&at| word(&stack, at) == Ok(trampoline)).find_map(
        |at| {
            let [_, flags, link, _, _, _, registers @ ..] = words::<29>(pid, sp + at)?;
            let (pc, sp, fp) = (registers[16], registers[15], registers[10]);
            let address =
                if registers[20] == PAGE_FAULT { registers[22].wrapping_add(1) } else { 0 };
            let is_context = flags < 8 && link == 0 && registers[18] as u16 == 0x33;
            is_context.then_some(Alarm { address, registers: [pc, sp, fp, pc], ..*alarm })
        },
    )
}

impl Sampler {
    /// The addresses of the faulting thread's frames, from the leaf. This may correct the alarm.
    pub fn unwind_fault(&mut self, alarm: &mut Alarm, binaries: &mut Binaries) -> Vec<u64> {
        self.space.read_mappings(binaries);
        let addresses = self.space.unwind_still(start(alarm.registers), binaries);
        let Some(first) = first_fault(self.pid, alarm, &addresses) else { return addresses };
        // The address of a fault says nothing of the abort that has followed it.
        let is_memory = [libc::SIGSEGV, libc::SIGBUS].contains(&(alarm.signal as i32));
        *alarm = Alarm { address: if is_memory { first.address } else { 0 }, ..first };
        self.space.unwind_still(start(alarm.registers), binaries)
    }

    /// Without those by which the probe passes calls on. A fault in the probe itself is not hidden.
    pub fn frames(&self, addresses: &[u64]) -> Vec<Frame> {
        let is_ours =
            |frame: &Frame| frame.module.as_deref().is_some_and(|it| is_probe(it.as_ref()));
        let frames = self.space.frames(addresses).into_iter().enumerate();
        frames.filter(|(at, frame)| *at == 0 || !is_ours(frame)).map(|it| it.1).collect()
    }

    /// Those of all threads, whatever is sampled.
    pub fn python_stacks(&mut self, binaries: &mut Binaries) -> Vec<StackTrace> {
        let sampling = Sampling { native: false, blocking: false, ..self.sampling };
        let mut found = None;
        let python = match &mut self.way {
            Way::Python(python) => Some(&mut **python),
            _ => self.search.look().map(|python| found.insert(python)),
        };
        let (mut traces, native) = (Vec::new(), &mut Native { space: &mut self.space, binaries });
        if let Some(python) = python {
            python.forget();
            _ = python
                .stacks(sampling, &mut self.threads, native, |trace, _, _| traces.push(trace));
        }
        traces
    }

    pub fn thread_name(&self, tid: u64) -> Option<String> {
        super::threads::name(self.pid, tid as u32)
    }
}
