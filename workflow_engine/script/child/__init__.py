"""The fork server and the script processes. Every import here makes each fork dearer."""
