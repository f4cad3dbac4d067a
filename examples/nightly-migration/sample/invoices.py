from datetime import datetime, timedelta


def due_date():
    return datetime.utcnow().date() + timedelta(days=30)
