//! Replaces a file whole or not at all.
//!
//! The temporary file has one fixed name, so each save takes over what a killed one left behind.
//! The libraries for this pick a random name, and leave a file for each kill.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Replaces the file that `path` leads to by what `write` writes. It keeps its permissions, and its
/// owner and group as far as the process may set them.
pub(super) fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let target = follow_links(path)?;
    let mut temporary = target.clone().into_os_string();
    temporary.push(".saving");
    let (temporary, old) = (Path::new(&temporary), fs::metadata(&target).ok());
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }

    let file = create_locked(temporary, old.as_ref())?;
    let commit = || {
        #[cfg(unix)]
        if let Some(old) = &old {
            // Any member may set the group, but only a privileged process may set the owner.
            let _ = fchown(&file, None, Some(old.gid()));
            let _ = fchown(&file, Some(old.uid()), None);
            // Whoever may write the old file can then lock this one, and take it over after a kill.
            file.set_permissions(fs::Permissions::from_mode(old.mode() & 0o777 | 0o200))?;
        }
        write(&file)?;
        file.sync_all()?;
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        fs::rename(temporary, &target)
    };
    commit().inspect_err(|_| drop(fs::remove_file(temporary)))?;
    // The file is replaced, so the save has succeeded. Syncing the directory only makes the rename
    // durable sooner, and needs read permission and a file system that supports it.
    #[cfg(unix)]
    let _ = File::open(target.with_file_name(".")).and_then(|directory| directory.sync_all());
    Ok(())
}

/// Unlike `fs::canonicalize`, this also follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_path_buf();
    for _ in 0..MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.set_file_name(next);
    }
    Err(io::Error::other("its links form a loop"))
}

/// Creates `path` afresh. A file that is there belongs to another save for as long as it is locked.
#[cfg_attr(not(unix), expect(unused_variables))]
fn create_locked(path: &Path, like: Option<&Metadata>) -> io::Result<File> {
    let (mut existing, mut new) = (OpenOptions::new(), OpenOptions::new());
    existing.write(true);
    new.write(true).create_new(true);
    #[cfg(unix)]
    new.mode(like.map_or(0o666, |like| like.mode() & 0o700 | 0o200));
    loop {
        let (file, is_new) = match new.open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => (existing.open(path), false),
            file => (file, true),
        };
        if !is_new && fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other(std::format!("{} is in the way", path.display())));
        }
        let file = match file {
            Err(error) if !is_new && error.kind() == ErrorKind::NotFound => continue,
            file => file?,
        };
        // Where the file system has no locks, saves to one path must not overlap.
        let _ = file.lock();
        match (is_still_at(&file, path)?, is_new) {
            (true, true) => return Ok(file),
            (true, false) => fs::remove_file(path)?,
            (false, _) => {}
        }
    }
}

/// Whether no other save has renamed or removed `file`.
fn is_still_at(file: &File, path: &Path) -> io::Result<bool> {
    #[cfg(unix)]
    let identity = |file: Metadata| (file.dev(), file.ino());
    #[cfg(not(unix))]
    let identity = |file: Metadata| (file.len(), file.modified().ok());
    Ok(fs::symlink_metadata(path).map(identity).ok() == Some(identity(file.metadata()?)))
}
