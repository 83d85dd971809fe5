//! Busy thread pools, capped memory, links and kills. Tests that need a process of their own start
//! this program again.
#![cfg(all(target_os = "linux", feature = "serde", feature = "parallel"))]

use rayon::prelude::*;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};
use thalweg::models::{LinearRegression, Network, SoftmaxRegression};
use thalweg::{
    Autosave, Checkpoint, Optimizer, Stepper, Trace, Var, autodiff, autodiff_residuals, classify,
    covariance, minimize, minimize_with,
};

/// The command that runs `test` in a process of `kilobytes`, where [`role`] gives `argument`.
fn child(test: &str, kilobytes: &str, argument: &str) -> Command {
    let mut command = Command::new("sh");
    let script = r#"ulimit -v "$1" && exec "$0" --exact "$2" --test-threads 1 --nocapture"#;
    command.args(["-c", script]).arg(env::current_exe().unwrap()).args([kilobytes, test]);
    command.env("ROLE", argument);
    // The cap is on address space, so all else that takes some is fixed. glibc reserves 64 MB for
    // each further arena, or not, as the addresses happen to fall.
    command.env("MALLOC_ARENA_MAX", "1").env("RAYON_NUM_THREADS", "2");
    // A panic that has no memory for its backtrace deadlocks.
    command.env("RUST_BACKTRACE", "0");
    command
}

fn role() -> Option<String> {
    env::var("ROLE").ok()
}

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn slope_of_2048_rows() -> f64 {
    let x: Vec<f64> = (0..2048).map(|i| f64::from(i).sin()).collect();
    let y: Vec<f64> = x.iter().map(|x| 3.0 * x + x * x).collect();
    LinearRegression::new(&x, 1, &y).unwrap().fit(Optimizer::auto()).unwrap().weights[0]
}

fn bowl(x: &[f64], gradient: &mut [f64]) -> f64 {
    gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = x - 1.0);
    gradient.iter().map(|slope| slope * slope / 2.0).sum()
}

#[test]
fn a_fit_finishes_while_the_callers_pool_waits_for_it() {
    for reads_in_the_pool in [false, true] {
        let (done, finished) = mpsc::channel();
        let (sender, receiver) = mpsc::sync_channel(1);
        let feed = move || (0..64).into_par_iter().for_each(|job| sender.send(job).unwrap());
        let read =
            move || done.send(receiver.iter().filter(|_| slope_of_2048_rows() > 2.9).count());
        if reads_in_the_pool {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
            thread::spawn(move || pool.join(read, feed));
        } else {
            thread::spawn(feed);
            thread::spawn(read);
        }
        assert_eq!(finished.recv_timeout(Duration::from_secs(60)), Ok(64));
    }
}

#[test]
fn threads_that_cannot_start_change_no_result() {
    let line = format!("slope {:?}", slope_of_2048_rows());
    if role().is_some() {
        return println!("{line}");
    }
    let mut command = child("threads_that_cannot_start_change_no_result", "100000", "fit");
    assert!(printed(command.env("RAYON_NUM_THREADS", "64")).contains(&line));
}

#[test]
fn a_run_under_any_memory_cap_converges_or_says_so() {
    if role().is_some() {
        return match minimize(bowl, vec![0.0; 250_000], Optimizer::lbfgs()) {
            Ok(solution) => println!("{}", solution.stop),
            Err(error) => println!("{error}"),
        };
    }
    let converges = |megabytes: u32, arenas: &str| {
        let cap = (1000 * megabytes).to_string();
        let mut command = child("a_run_under_any_memory_cap_converges_or_says_so", &cap, "run");
        let printed = printed(command.env("MALLOC_ARENA_MAX", arenas));
        assert!(printed.contains("converged\n") || printed.contains("fit in memory"), "{printed}");
        printed.contains("converged\n")
    };
    // The run needs about 110 MB, in vectors of 2 MB.
    let caps = (30..160).step_by(2);
    let outcomes: Vec<bool> = caps.clone().map(|cap| converges(cap, "1")).collect();
    assert!(outcomes.is_sorted(), "{outcomes:?}");
    assert!(outcomes.contains(&false) && outcomes.contains(&true), "{outcomes:?}");
    // With an arena for each thread, either outcome can come at any of these caps, but no abort.
    for cap in caps {
        converges(cap, "16");
    }
}

#[test]
fn autosave_needs_no_copy_of_the_state() {
    // Adam keeps nine vectors, of 8 MB each.
    if let Some(path) = role() {
        let adam = Optimizer::adam(0.1).max_iterations(2);
        minimize_with(bowl, vec![0.0; 1_000_000], adam.clone(), Autosave::every(9, &path)).unwrap();
        let copy = Stepper::new(vec![0.0; 1_000_000], adam).unwrap().checkpoint();
        return println!("{}", copy.save(&path).unwrap_err());
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let mut command =
        child("autosave_needs_no_copy_of_the_state", "120000", path.to_str().unwrap());
    assert!(printed(&mut command).contains("fit in memory"));
    assert_eq!(Checkpoint::<f64>::load(path).unwrap().iterations(), 2);
}

#[test]
fn a_save_through_a_link_replaces_its_target_and_keeps_the_mode() {
    let folder = tempfile::tempdir().unwrap();
    let [link, target] = ["link", "target"].map(|name| folder.path().join(name));
    let save = |steps| {
        let optimizer = Optimizer::vanilla(0.1).max_iterations(steps);
        minimize_with(bowl, [0.0], optimizer, Autosave::every(9, &link)).unwrap();
        assert!(link.is_symlink());
        assert_eq!(Checkpoint::<f64>::load(&target).unwrap().iterations(), steps);
        target.metadata().unwrap().permissions().mode() & 0o777
    };
    symlink("target", &link).unwrap();
    assert_eq!(save(1) & 0o111, 0);
    for mode in [0o600, 0o664] {
        fs::set_permissions(&target, Permissions::from_mode(mode)).unwrap();
        assert_eq!(save(2), mode);
    }
}

#[test]
fn kills_and_rival_saves_leave_a_whole_file_and_at_most_one_other() {
    const TEST: &str = "kills_and_rival_saves_leave_a_whole_file_and_at_most_one_other";
    if let Some(path) = role() {
        let optimizer = Optimizer::vanilla(1e-6).max_time(Duration::from_secs(10));
        minimize_with(bowl, vec![0.0; 10_000], optimizer, Autosave::every(1, path)).unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    for round in 0..10 {
        let _ = fs::remove_file(&path);
        let start =
            || child(TEST, "unlimited", path.to_str().unwrap()).stdout(Stdio::null()).spawn();
        let mut rivals = [start().unwrap(), start().unwrap()];
        while !path.exists() && rivals[0].try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        thread::sleep(Duration::from_millis(20 + round));
        for mut rival in rivals {
            rival.kill().unwrap();
            assert_eq!(rival.wait().unwrap().code(), None, "a save failed");
        }
        Checkpoint::<f64>::load(&path).unwrap();
        assert!(folder.path().read_dir().unwrap().count() <= 2);
    }
}

#[test]
fn a_wide_network_trains_and_predicts_in_700_megabytes() {
    if role().is_some() {
        let xs = Vec::from_iter((0..300).map(f64::from));
        let network = Network::regressor(&xs, 1, &xs).unwrap().hidden([200_000]);
        let fit = network.fit(Optimizer::adam(1e-6).max_iterations(1)).unwrap();
        return println!("{} predictions", fit.predict(&xs).unwrap().len());
    }
    let mut command = child("a_wide_network_trains_and_predicts_in_700_megabytes", "700000", "fit");
    assert!(printed(&mut command).contains("300 predictions"));
}

#[test]
fn a_softmax_of_1000_classes_is_refused_with_its_size_in_700_megabytes() {
    const ROW_COUNT: usize = 100_000;
    if role().is_some() {
        let features = Vec::from_iter((0..2 * ROW_COUNT).map(|i| (i as f64).sin()));
        let classes = Vec::from_iter((0..ROW_COUNT).map(|row| row % 1000));
        let model = SoftmaxRegression::new(&features, 2, &classes).unwrap().l2(0.01);
        println!("{}", model.fit(Optimizer::auto()).unwrap_err());
        let fit = model.fit(Optimizer::lbfgs().max_evaluations(1)).unwrap();
        return println!("{}", fit.predict(&features).unwrap_err());
    }
    let test = "a_softmax_of_1000_classes_is_refused_with_its_size_in_700_megabytes";
    let output = printed(&mut child(test, "700000", "fit"));
    assert!(output.contains("needs 3201 MB") && output.contains("needs 800 MB"), "{output}");
}

/// Runs the named problem. Its memory is proportional to `size`.
fn run_sized_problem(name: &str, size: usize) -> Result<(), thalweg::Error> {
    let auto = Optimizer::auto();
    match name {
        "blocks" => {
            minimize(autodiff_residuals(size, |x, i| x[0] - i as f64), [0.0], auto).map(drop)
        }
        "diagonal" => {
            minimize(autodiff_residuals(size, |x, i| x[i] - 1.0), vec![0.0; size], auto).map(drop)
        }
        "chain" => {
            let chain = autodiff_residuals(size - 1, |x, i| [x[i + 1] - x[i], x[i].exp() - 2.0]);
            minimize(chain, vec![0.0; size], auto).map(drop)
        }
        "tape" => {
            let add_term = |x: &[Var], sum: Var| sum + (x[0] - 1.0).powi(2) + x[1] * x[1];
            let objective = autodiff(|x| (0..size).fold(0.0.into(), |sum, _| add_term(x, sum)));
            minimize(objective, [1.0, 0.0], auto).map(drop)
        }
        "sum" => {
            minimize(autodiff(|x| (0..size).map(|_| x[0] * x[0]).sum()), [0.0], auto).map(drop)
        }
        "trace" => {
            let optimizer = Optimizer::vanilla(1e-6).max_iterations(100);
            minimize_with(bowl, vec![0.0; size], optimizer, &mut Trace::with_path()).map(drop)
        }
        "classify" => classify(bowl, vec![1.0; size]).map(drop),
        "covariance" => covariance(bowl, vec![1.0; size]).map(drop),
        _ => panic!("unknown problem {name}"),
    }
}

const SIZED_TEST: &str = "oversized_problems_are_refused_with_their_size";

/// Returns whether the problem finishes within `megabytes`. Otherwise it must be refused for its memory.
fn fits_in_memory(name: &str, size: usize, megabytes: usize) -> bool {
    let cap = (1000 * megabytes).to_string();
    let output = printed(&mut child(SIZED_TEST, &cap, &format!("{name} {size}")));
    let is_finished = output.contains("problem finished");
    assert!(is_finished || output.contains("more values do not fit in memory"), "{name}: {output}");
    is_finished
}

#[test]
fn oversized_problems_are_refused_with_their_size() {
    if let Some(argument) = role() {
        let (name, size) = argument.split_once(' ').unwrap();
        return match run_sized_problem(name, size.parse().unwrap()) {
            Ok(()) => println!("problem finished"),
            Err(error) => println!("{error}"),
        };
    }
    assert!(!fits_in_memory("blocks", 1_000_000_000_000, 1000));
    assert!(!fits_in_memory("covariance", 2000, 100));
    // Either outcome is acceptable. `fits_in_memory` rejects an abort and any other error.
    fits_in_memory("diagonal", 3_000_000, 1000);
    fits_in_memory("chain", 3_000_000, 1000);
}

#[test]
fn every_memory_cap_gives_a_result_or_a_refusal() {
    for (name, size) in [
        ("blocks", 1_500_000),
        ("diagonal", 100_000),
        ("chain", 60_000),
        ("tape", 700_000),
        ("sum", 1_500_000),
        ("trace", 60_000),
        ("classify", 200_000),
    ] {
        let min_cap = (30..200).step_by(4).find(|&cap| fits_in_memory(name, size, cap));
        assert!(min_cap.is_some_and(|cap| cap > 30), "{name} first fits in {min_cap:?} MB");
    }
}

#[test]
fn a_fit_in_a_forked_child_finishes_with_the_same_bits() {
    if role().is_none() {
        let test = "a_fit_in_a_forked_child_finishes_with_the_same_bits";
        return assert!(printed(&mut child(test, "unlimited", "fork")).contains("wait status 0\n"));
    }
    let features = Vec::from_iter((0..400_000).map(|i| f64::from(i).powi(2).sin()));
    let targets = Vec::from_iter(features.chunks(20).map(|row| row[0] + row[1] * row[2]));
    let model = LinearRegression::new(&features, 20, &targets).unwrap();
    let expected = model.fit(Optimizer::auto()).unwrap();
    match fork::fork().unwrap() {
        fork::Fork::Parent(id) => println!("wait status {}", fork::waitpid(id).unwrap()),
        fork::Fork::Child => {
            thread::spawn(|| {
                thread::sleep(Duration::from_secs(60));
                process::exit(2);
            });
            let is_same = model.fit(Optimizer::auto()).is_ok_and(|fit| fit == expected);
            process::exit(i32::from(!is_same));
        }
    }
}

fn save_checkpoint(path: &Path, iterations: u64) {
    let optimizer = Optimizer::vanilla(0.1).max_iterations(iterations);
    minimize_with(bowl, [0.0], optimizer, Autosave::every(9, path)).unwrap();
}

/// Runs `test` with `path` as its role, as user 1002 with the supplementary group 2000. It needs root.
fn run_as_user_1002(test: &str, path: &Path) {
    // That user may not be able to reach the build directory.
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
    let program = directory.path().join("program");
    // A copy that this process wrote could still be open in another test's child, which blocks `exec`.
    printed(Command::new("install").arg(env::current_exe().unwrap()).arg(&program));
    let mut command = Command::new("setpriv");
    command.args(["--reuid=1002", "--regid=1002", "--groups=2000"]).arg(program);
    printed(command.args(["--exact", test]).env("ROLE", path));
}

#[test]
fn a_save_by_another_member_of_the_group_keeps_the_group() {
    if let Some(path) = role() {
        return save_checkpoint(path.as_ref(), 2);
    }
    let directory = tempfile::tempdir().unwrap();
    if directory.path().metadata().unwrap().uid() != 0 {
        return eprintln!("skipped: only root can create files of two users");
    }
    fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
    let path = directory.path().join("run");
    save_checkpoint(&path, 1);
    chown(&path, Some(1001), Some(2000)).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o660)).unwrap();
    run_as_user_1002("a_save_by_another_member_of_the_group_keeps_the_group", &path);
    let metadata = path.metadata().unwrap();
    assert_eq!((metadata.gid(), metadata.mode() & 0o777), (2000, 0o660));
    assert_eq!(Checkpoint::<f64>::load(&path).unwrap().iterations(), 2);
}

#[test]
fn a_save_in_an_unreadable_directory_succeeds() {
    if let Some(path) = role() {
        return save_checkpoint(path.as_ref(), 2);
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run");
    fs::set_permissions(&directory, Permissions::from_mode(0o300)).unwrap();
    // Root can read any directory.
    if directory.path().metadata().unwrap().uid() == 0 {
        chown(&directory, Some(1002), None).unwrap();
        run_as_user_1002("a_save_in_an_unreadable_directory_succeeds", &path);
    } else {
        save_checkpoint(&path, 2);
    }
    fs::set_permissions(&directory, Permissions::from_mode(0o700)).unwrap();
    assert_eq!(Checkpoint::<f64>::load(&path).unwrap().iterations(), 2);
}
