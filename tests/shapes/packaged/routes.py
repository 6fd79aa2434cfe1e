from fastapi import APIRouter

router = APIRouter()


@router.get("/state")
def state():
    return {}
