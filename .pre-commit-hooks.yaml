- id: tenon-guard
  name: tenon guard scan
  description: Refuse files with hidden text or text addressed to an AI assistant.
  entry: tenon guard scan --
  language: system
