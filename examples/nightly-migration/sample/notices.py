from datetime import datetime


def copyright_line():
    return f"(c) {datetime.utcnow().year}"
