/// How a running step speaks to the user.
pub trait Progress: Sync {
    /// Starts a bar at `done`. A `unit` of "bytes" is shown as a size.
    fn begin(&self, done: u64, total: Option<u64>, unit: &str);
    fn advance(&self, done: u64, detail: &str);
    fn note(&self, message: &str);
    fn warn(&self, message: &str);
}

/// For work whose notes will be heard another time.
pub struct Silent;

impl Progress for Silent {
    fn begin(&self, _: u64, _: Option<u64>, _: &str) {}
    fn advance(&self, _: u64, _: &str) {}
    fn note(&self, _: &str) {}
    fn warn(&self, _: &str) {}
}
