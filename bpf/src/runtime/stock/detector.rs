//! From the files that a process maps to a [`StockLua`] whose layout a live VM has confirmed.

use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use procfs::process::{MMPermissions, MMapPath};

use super::image::{Build, Image};
use super::reader::{Pages, Reader, Release, coroutines_in};
use super::vms::{SEARCH_LIMIT, Vms};
use super::{Linkage, StockLua};
use crate::os::{self, Candidate, FileCache, OsProcess};
use crate::runtime::{Detector, NoVm, Runtime, Unsupported};

#[derive(Default)]
pub struct StockDetector {
    images: FileCache<Image>,
}

/// A Lua that has at least one VM.
struct Confirmed<'a> {
    name: String,
    file: &'a Path,
    release: Release,
    global: usize,
}

impl Detector for StockDetector {
    fn detect(&mut self, candidate: &Candidate) -> Result<Option<Rc<dyn Runtime>>> {
        Ok(self.find(candidate)?.map(|lua| Rc::new(lua) as _))
    }

    fn prune(&mut self) {
        self.images.prune();
    }
}

impl StockDetector {
    pub(super) fn find(&mut self, candidate: &Candidate) -> Result<Option<StockLua>> {
        let mut images = Vec::new();
        for map in candidate.maps.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            let MMapPath::Path(path) = &map.pathname else { continue };
            images
                .extend(self.images.get(candidate, map, Image::parse)?.map(|image| (path, image)));
        }
        images.dedup_by_key(|(path, _)| *path);
        let builds = images.iter().filter_map(|(path, image)| Some((path, image.lua.as_ref()?)));
        if builds.clone().next().is_none() {
            return Ok(None);
        }
        let (process, mut confirmed) = (candidate.open()?, Vec::new());
        for (file, build) in builds.clone() {
            let releases = build.releases.as_deref().unwrap_or_default();
            confirmed.extend(find_vm(&process, releases)?.map(|(release, global)| {
                let name = build.name.clone().unwrap_or_else(|| format!("Lua 5.{}", release.minor));
                Confirmed { name, file, release, global }
            }));
        }
        let mut confirmed = confirmed.into_iter();
        let Some(Confirmed { name, file, release, global }) = confirmed.next() else {
            let mut refusals = builds.filter_map(|(_, build)| refusal(candidate.pid, build));
            return refusals.next().map_or(Ok(None), Err);
        };
        let is_interpreter = images.iter().any(|(_, image)| image.is_interpreter);
        let other = confirmed.find(|other| other.release.layout != release.layout);
        Ok(Some(StockLua {
            name: name.as_str().into(),
            linkage: Linkage::of(file, is_interpreter),
            left_out: other.map(|other| other.name),
            vms: Rc::new(Vms::new(process, release, global)),
        }))
    }
}

/// Searches for a VM that agrees with one of these layouts, and returns that and its global state.
fn find_vm(process: &OsProcess, releases: &[Release]) -> Result<Option<(Release, usize)>> {
    if releases.is_empty() {
        return Ok(None);
    }
    let (pages, mut found) = (Pages::new(&process.memory), None);
    let mut readers: Vec<_> = releases.iter().map(|release| Reader::new(&pages, release)).collect();
    os::visit_private_memory(process, SEARCH_LIMIT, |address, bytes| {
        let agreeing = releases.iter().zip(&mut readers).filter_map(|(release, reader)| {
            let mut coroutines = coroutines_in(release, address, bytes);
            let vm = coroutines.find_map(|coroutine| reader.confirmed_vm(coroutine.global))?;
            Some((reader.modules(&vm).is_none(), release, vm.global))
        });
        // Layouts that differ only in their tables are told apart by `package.loaded`.
        found = agreeing.min_by_key(|(lacks_modules, ..)| *lacks_modules);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(found.map(|(_, release, global)| (release.clone(), global)))
}

/// Why a Lua in which no VM was found cannot be traced. One without a version may be no Lua at all.
fn refusal(pid: i32, build: &Build) -> Option<anyhow::Error> {
    let name = build.name.as_ref()?;
    Some(match build.releases {
        Err(cause) => Unsupported(format!(
            "pid {pid} ({name}) has a layout that vmtrace does not know: {cause}. `perf top` can \
             show its C functions"
        ))
        .into(),
        Ok(_) => NoVm(format!(
            "pid {pid} ({name}) has no VM whose layout validates: it has not started one or has closed \
             it, or its Lua was built with changed structures. Try again while it runs Lua code"
        ))
        .into(),
    })
}
