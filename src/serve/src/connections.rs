//! Accepts connections, and ends those of clients that stall.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

/// How long a client may take to send a request's head, to send its body, or to go on reading.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// A further client waits until one has left. This stays below the usual limit of 1,024 open files.
const MOST_CONNECTIONS: usize = 1000;
/// How soon a signal is noticed.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Serves each connection until `stop` is set. Then it accepts no more, and waits for open requests.
pub async fn serve(
    listener: std::net::TcpListener,
    router: Router,
    stop: &AtomicBool,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let open_connections = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT);

    while !stop.load(Ordering::Relaxed) {
        let Ok(place) = Arc::clone(&places).try_acquire_owned() else {
            sleep(STOP_POLL_INTERVAL).await;
            continue;
        };
        let Ok(accepted) = timeout(STOP_POLL_INTERVAL, listener.accept()).await else {
            continue;
        };
        // This fails if the client has gone already, or if files have run out for the moment.
        let Ok(stream) = accepted.and_then(|(stream, _)| configure(stream)) else {
            sleep(STOP_POLL_INTERVAL).await;
            continue;
        };
        let service = TowerToHyperService::new(router.clone());
        let connection =
            open_connections.watch(http.serve_connection(TokioIo::new(stream), service));
        tokio::spawn(async move {
            // An error here is the client's own, and ends only its connection.
            let _ = connection.await;
            drop(place);
        });
    }
    drop(listener);
    open_connections.shutdown().await;
    Ok(())
}

fn configure(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    // The system then drops a client that reads none of its answer.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(CLIENT_TIMEOUT))?;
    Ok(stream)
}
