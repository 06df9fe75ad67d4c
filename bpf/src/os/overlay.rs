//! Finds the file that a process really maps, after overlayfs has copied it up.
//!
//! Any change to a file of a lower layer, even a new link to it, copies it to the upper layer. Every
//! path then leads to the copy, those in `/proc/PID` too, while running processes keep the original.
//! A uprobe belongs to an inode, so it must be put on that original.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};

/// The files in lower layers that have the same contents as `file`, which the process maps.
/// Returns `None` unless `file` is on an overlay.
pub fn originals(pid: i32, file: &File) -> Option<Vec<File>> {
    let mount =
        rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID).ok()?.stx_mnt_id;
    // A process in a chroot is not shown the mounts above its root.
    let layers = [&pid.to_string(), "self"].into_iter().find_map(|process| {
        let mounts = fs::read(format!("/proc/{process}/mountinfo")).ok()?;
        lower_layers(&String::from_utf8_lossy(&mounts), mount)
    })?;
    let link = fs::read_link(super::path_of(file)).ok()?;
    let path =
        link.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(&*link, Path::new);
    let contents = fs::read(super::path_of(file)).ok()?;

    // The mount point is one of the path's ancestors. A layer's name is relative to wherever the
    // overlay was mounted from, which is most often our own folder or one of those ancestors.
    let insides = path.ancestors().skip(1).filter_map(|folder| path.strip_prefix(folder).ok());
    let bases: Vec<&Path> = path.ancestors().skip(1).chain([Path::new(".")]).collect();
    let mut paths = Vec::new();
    for inside in insides {
        for layer in &layers {
            paths.extend(bases.iter().map(|base| base.join(layer).join(inside)));
        }
    }
    paths.dedup();
    Some(paths.iter().filter_map(|path| open_if_equal(path, &contents)).collect())
}

/// The lower layers of a mount, as `/proc/PID/mountinfo` lists them, if it is an overlay.
fn lower_layers(mounts: &str, mount: u64) -> Option<Vec<PathBuf>> {
    let line = mounts.lines().find(|line| line.starts_with(&format!("{mount} ")))?;
    let options = line.split_once(" - overlay ")?.1.rsplit(' ').next()?;
    let lists = options.split(',').filter_map(|option| {
        option.strip_prefix("lowerdir=").or_else(|| option.strip_prefix("lowerdir+="))
    });
    Some(
        lists
            .flat_map(|list| list.split(':'))
            .map(|layer| layer.replace(r"\040", " ").into())
            .collect(),
    )
}

/// Whoever mounted the overlay chose the path, so it is read only once it is known to be a plain file.
fn open_if_equal(path: &Path, contents: &[u8]) -> Option<File> {
    let handle =
        File::from(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?);
    handle.metadata().ok().filter(|file| file.is_file() && file.size() == contents.len() as u64)?;
    (fs::read(super::path_of(&handle)).ok()? == contents).then_some(handle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_are_read_in_both_spellings() {
        let mounts = "7 1 0:9 / /a rw - overlay overlay rw,lowerdir=/x:/my\\040y,upperdir=/u\n\
                      70 1 0:9 / /b rw shared:1 - overlay none ro,lowerdir+=/x,lowerdir+=z\n\
                      8 1 0:9 / /c rw - ext4 /dev/vda rw";
        assert_eq!(lower_layers(mounts, 7).unwrap(), ["/x", "/my y"].map(PathBuf::from));
        assert_eq!(lower_layers(mounts, 70).unwrap(), ["/x", "z"].map(PathBuf::from));
        assert_eq!(lower_layers(mounts, 8), None);
    }
}
