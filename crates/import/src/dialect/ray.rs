//! `ray timeline`: a process is a node, and a thread is a worker or a driver.

use tracewell_model::parsed::ParsedTrack;
use tracewell_model::{Kind, ParsedFile};

use super::reclassify;

fn is_worker(track: &ParsedTrack) -> bool {
    [&track.tid, &track.name].into_iter().flatten().filter_map(|text| text.split_once(':')).any(
        |(role, id)| {
            matches!(role, "worker" | "driver")
                && id.len() >= 16
                && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        },
    )
}

pub fn finish(parsed: &mut ParsedFile) {
    for track in parsed.tracks.iter_mut().filter(|track| is_worker(track)) {
        let process = &mut parsed.processes[track.process as usize];
        let node = process
            .name
            .as_deref()
            .and_then(|name| name.strip_prefix("Node "))
            .or(process.pid.as_deref());
        process.host =
            node.filter(|node| node.parse::<std::net::IpAddr>().is_ok()).map(str::to_owned);
        reclassify(&mut track.spans, &mut parsed.names, |_, category| match category {
            _ if category == "task" || category.starts_with("task::") => Kind::Task,
            "ray.get" | "ray.wait" | "worker_idle" | "wait_for_function" => Kind::Wait,
            _ => Kind::Host,
        });
    }
}
