from datetime import datetime


def backup_name():
    return f"backup-{datetime.utcnow():%Y%m%d}.tar"
