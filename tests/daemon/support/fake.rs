//! A server on loopback that stands in for another program.

pub struct FakeServer {
    pub url: String,
    pub address: std::net::SocketAddr,
    runtime: Option<tokio::runtime::Runtime>,
}

impl FakeServer {
    pub fn start(router: axum::Router) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self {
            url: format!("http://{address}"),
            address,
            runtime: Some(runtime),
        }
    }
}

impl Drop for FakeServer {
    fn drop(&mut self) {
        self.runtime
            .take()
            .unwrap()
            .shutdown_timeout(std::time::Duration::from_secs(1));
    }
}
