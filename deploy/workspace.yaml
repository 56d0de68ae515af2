load_from:
  - grpc_server:
      host: { env: CODE_SERVER_HOST }
      port: { env: CODE_SERVER_PORT }
      location_name: crawl_pipeline
