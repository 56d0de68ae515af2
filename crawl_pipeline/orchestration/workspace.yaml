load_from:
  - python_module:
      module_name: crawl_pipeline.definitions
      location_name: crawl_pipeline
