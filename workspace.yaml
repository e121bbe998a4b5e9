load_from:
  - python_module:
      module_name: uaef_pipeline.definitions
      attribute: defs
      location_name: uaef_pipeline
