from crawl_pipeline.cli import main

main(prog_name="crawl-pipeline")
