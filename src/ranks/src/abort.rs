//! Ends the process when a rank has failed, since the others would wait for it forever.

use pipe_messages::Error;

/// A function that shows the user the error which ends all ranks.
pub type ShowError = fn(&Error);

/// Exits with the error's code. It skips the exit handlers, which may wait for a GPU that waits for
/// a lost rank.
pub fn exit_at_once(error: &Error) -> ! {
    signal_hook::low_level::exit(error.exit_code().into())
}
